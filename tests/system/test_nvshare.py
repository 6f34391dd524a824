"""What an nvshare user relies on. /run and /etc are always those of a private mount namespace."""

import shutil
import signal
import socket

import pytest
from containers import container, make_host, shell, start
from faults import alternate, check_ledger, finish, require
from harness import BUILD, DAEMON, LIBRARY, MIB, OUT_OF_MEMORY, is_listening

NVSHARE = BUILD / "lib/libnvshare.so"
SCHEDULER = BUILD / "bin/nvshare-scheduler"
CTL = BUILD / "bin/nvsharectl"
FOLDER = "/var/run/nvshare"
SOCKET = f"{FOLDER}/scheduler.sock"


@pytest.fixture
def host(machine):
    return make_host(machine)


def nvshare_folder(machine):
    """The host's, as the test sees it."""
    return machine.folder / "host-run/nvshare"


def await_socket(machine):
    path = nvshare_folder(machine) / "scheduler.sock"
    machine.wait_until(lambda: is_listening(path), path.name)


def start_scheduler(machine, host, **how):
    scheduler = machine.spawn(SCHEDULER, launcher=host, **how)
    await_socket(machine)
    return scheduler


def docker_run(machine, host, mounted=FOLDER):
    """The line of nvshare's README."""
    words = "-v", f"{NVSHARE}:/libnvshare.so", "-v", f"{mounted}:{mounted}"
    preload = "sh", "-c", 'LD_PRELOAD=/libnvshare.so exec "$0"'
    return start(machine, (*host, *container(machine, words), *preload))


def preloaded(machine, **env):
    return machine.workload(cotenant=False, env={"LD_PRELOAD": NVSHARE, **env})


def test_the_library_is_found_by_its_name_after_ldconfig(machine):
    require("unshare", "--mount", "ldconfig", "--version")
    etc, lib = machine.folder / "etc", machine.folder / "lib"
    etc.mkdir()
    lib.mkdir()
    shutil.copy(NVSHARE, lib)
    machine.start_daemon()
    steps = [
        ("mount", "-n", "--bind", etc, "/etc"),
        ("mount", "-n", "-t", "tmpfs", "cache", "/var/cache"),
    ]
    launcher = "unshare", "--mount", *shell(*steps, ("ldconfig", "-X", lib))
    finish(start(machine, (*launcher, "env", "LD_PRELOAD=libnvshare.so")))


@pytest.mark.parametrize("beside", [None, LIBRARY], ids=["alone", "beside libcotenant"])
def test_the_library_in_ld_so_preload(machine, host, beside):
    start_scheduler(machine, host)
    words = ["-v", f"{NVSHARE}:/libnvshare.so", "-v", f"{FOLDER}:{FOLDER}"]
    words += ["-e", f"LD_PRELOAD={beside}"] if beside else []
    files = {"/etc/ld.so.preload": "\n/libnvshare.so"}
    tenant = start(machine, (*host, *container(machine, words, files)))
    tenant.hold(10 * MIB)
    machine.evict(tenant.pid)
    tenant.ask("verify")
    check_ledger(machine, {tenant: 10 * MIB})
    assert tenant.child.finish().stderr == ""


def test_run_replaces_the_library(machine):
    env = {"LD_PRELOAD": NVSHARE}
    assert machine.run("printenv", "LD_PRELOAD", cotenant=True, env=env).stdout == f"{LIBRARY}\n"


def test_the_scheduler_is_the_daemon_of_containers_and_of_the_host(machine, host):
    scheduler = start_scheduler(machine, host)
    assert machine.daemon_pid() == scheduler.pid
    assert f'"daemon_pid": {scheduler.pid}' in machine.cli("status", "--json", launcher=host).stdout
    assert [path.name for path in nvshare_folder(machine).iterdir()] == ["scheduler.sock"]
    tenants = docker_run(machine, host), machine.workload(launcher=host)
    machine.shrink(40 * MIB)
    for tenant in tenants:
        tenant.hold(24 * MIB)

    scheduler.signal(signal.SIGTERM)
    assert scheduler.wait() == 0
    start_scheduler(machine, host)
    check_ledger(machine, dict.fromkeys(tenants, 24 * MIB))
    alternate(*tenants, rounds=1)
    assert all(machine.tenant(tenant.pid)["evictions"] for tenant in tenants)
    finish(*tenants)


def test_only_the_socket_is_mounted(machine, host):
    start_scheduler(machine, host)
    tenant = docker_run(machine, host, SOCKET)
    tenant.hold(10 * MIB)
    machine.evict(tenant.pid)
    tenant.ask("verify")
    machine.end_daemon()
    finish(tenant)


def test_the_scheduler_beside_a_system_daemon(machine, host):
    # Outside the host's namespace, this one can no more make the link than a sandboxed one.
    daemon = machine.start_daemon()
    scheduler = start_scheduler(machine, host)
    tenant = docker_run(machine, host)
    tenant.hold(10 * MIB)
    assert machine.daemon_pid() == daemon.pid

    machine.end_daemon()
    machine.start_daemon()
    check_ledger(machine, {tenant: 10 * MIB})
    finish(tenant)
    scheduler.signal(signal.SIGTERM)
    assert scheduler.wait() == 0


def test_the_scheduler_takes_over_from_a_daemon_that_is_gone(machine, host):
    machine.start_daemon()
    scheduler = start_scheduler(machine, host)
    tenant = docker_run(machine, host)
    tenant.hold(10 * MIB)

    machine.end_daemon(signal.SIGKILL)
    machine.wait_until(lambda: machine.daemon_pid() == scheduler.pid, "the take-over")
    check_ledger(machine, {tenant: 10 * MIB})
    finish(tenant, docker_run(machine, host))


def test_the_scheduler_with_only_nvshares_folder_mounted(machine, host):
    nvshare_folder(machine).mkdir()
    machine.env["COTENANT_RUNTIME_DIR"] = str(nvshare_folder(machine))
    scheduler = start_scheduler(machine, (*host, *shell(("mount", "-n", "--bind", FOLDER, FOLDER))))
    assert f'"daemon_pid": {scheduler.pid}' in machine.cli("status", "--json", launcher=host).stdout
    finish(docker_run(machine, host))


def test_the_scheduler_leaves_another_its_socket(machine, host):
    nvshare_folder(machine).mkdir()
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(nvshare_folder(machine) / "scheduler.sock"))
        other.listen()
        refusal = machine.run(SCHEDULER, launcher=host, check=False)
        assert refusal.returncode == 1
        assert "another scheduler" in refusal.stderr

        machine.spawn("env", "COTENANT_RUNTIME_DIR=/run/cotenant", DAEMON, launcher=host)
        machine.wait_until(machine.daemon_pid, "the daemon")
        machine.status()
        assert (nvshare_folder(machine) / "scheduler.sock").stat().st_nlink == 1


def test_the_scheduler_in_a_named_folder(machine, host):
    folder = machine.env["COTENANT_RUNTIME_DIR"]
    scheduler = machine.spawn("env", f"COTENANT_RUNTIME_DIR={folder}", SCHEDULER, launcher=host)
    assert machine.wait_until(machine.daemon_pid, "the daemon") == scheduler.pid
    assert not nvshare_folder(machine).exists()


def test_the_time_quantum(machine):
    machine.start_daemon()
    for words, seconds in [
        (["-T", 5], 5),
        (["--set-tq=7"], 7),
        (["-S", "off", "-T9"], 9),
        (["--set-tq", 100_000_000, "--anti-thrash=on"], 86400),
    ]:
        machine.run(CTL, *words)
        assert machine.status()["turn_seconds"] == seconds


def test_with_anti_thrash_off_programs_that_fit_run_at_once(machine):
    tenants = [preloaded(machine) for _ in range(2)]
    machine.run(CTL, "-S", "off")
    for tenant in tenants:
        tenant.hold(10 * MIB)
    alternate(*tenants)
    assert [entry["evictions"] for entry in machine.status()["tenants"]] == [0, 0]


def test_help_and_exit_statuses(machine):
    for words in [], ["-h"], ["--help"]:
        assert "--set-tq" in machine.run(CTL, *words).stdout
    for words in ["-T", 5], ["-S", "on"]:
        refusal = machine.run(CTL, *words, check=False)
        assert (refusal.returncode, "no daemon" in refusal.stderr) == (1, True)

    machine.start_daemon()
    bad = [["-T", value] for value in (0, -1, 1.5, "5s", "")]
    for words in *bad, ["-T"], ["-T", 5, "-S", "maybe"], ["--unknown"], ["word"]:
        refusal = machine.run(CTL, *words, check=False)
        assert (refusal.returncode, refusal.stdout) == (1, "")
        assert refusal.stderr
    assert machine.status()["turn_seconds"] is None


def test_debug_logging_whatever_the_value(machine, host):
    scheduler = start_scheduler(machine, host, env={"NVSHARE_DEBUG": "0"})
    for env, speaks in ({"NVSHARE_DEBUG": ""}, True), ({}, False):
        tenant = preloaded(machine, COTENANT_LOG=None, **env)
        tenant.hold(2 * MIB)
        assert bool(tenant.child.finish().stderr) == speaks
    assert "grant of" in scheduler.stderr


def test_one_process_may_pass_the_card(simulate):
    machine = simulate(memory="128M")
    preloaded(machine).ask("alloc", 160 * MIB, status=OUT_OF_MEMORY)
    limited = preloaded(machine, NVSHARE_ENABLE_SINGLE_OVERSUB=1, COTENANT_MEMORY="64M")
    limited.ask("alloc", 80 * MIB, status=OUT_OF_MEMORY)
    tenant = preloaded(machine, NVSHARE_ENABLE_SINGLE_OVERSUB="")
    figures = tenant.ask("meminfo")
    assert 64 * MIB < figures["free"] < figures["total"] <= 128 * MIB
    tenant.hold(160 * MIB)
    assert machine.tenant(tenant.pid)["spilled_bytes"] > 0
    finish(tenant)
