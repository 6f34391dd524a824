add_unit_tests(common pthread)
