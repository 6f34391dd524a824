add_library(policy_world STATIC model.c model_park.c world.c)
target_link_libraries(policy_world PUBLIC policy cmocka)
add_unit_tests(policy_world)
