"""cotenant top, in a real terminal: tmux, on a socket of the test's own."""

import json
import os
import re
import shlex
import shutil
import signal
import socketserver
import termios
import threading
import unicodedata

import pytest
from harness import COTENANT, GIB, MIB, is_alive, is_listening

STATES = "running", "idle", "waiting", "evicted", "paused", "parked", "stuck"


class Terminal:
    """Runs top from a shell that then says how it ended, and whether the modes are as before."""

    def __init__(self, machine, *options, size=(80, 24), **env):
        if not shutil.which("tmux"):
            pytest.skip("needs tmux: scripts/install-packages.sh terminal")
        self.machine, self.socket = machine, machine.folder / f"tmux-{len(machine.children)}"
        self.pid_file = self.socket.with_suffix(".pid")
        env = {"TERM": "screen-256color", "LC_ALL": "C.UTF-8", "NO_COLOR": "", **env}
        top = ["env", *(f"{k}={v}" for k, v in env.items()), str(COTENANT), "top"]
        top = ["sh", "-c", 'echo $$ >"$0"; exec "$@"', str(self.pid_file), *top]
        script = f"""
            trap : INT; echo before; modes=$(stty -g)
            {shlex.join([*top, "--interval", "100ms", *options])}
            status=$?; [ "$modes" = "$(stty -g)" ] && echo "restored, status $status"; read line
        """
        machine.spawn("tmux", "-S", self.socket, "-f", os.devnull, "-D", env={"LC_ALL": "C.UTF-8"})
        machine.wait_until(lambda: is_listening(self.socket), "tmux")
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "sh", "-c", script)

    def tmux(self, *words):
        child = self.machine.run("tmux", "-u", "-N", "-S", self.socket, *words)
        self.machine.children.pop()  # polling would drown the transcript
        return child.stdout

    @property
    def pid(self):
        return int(self.pid_file.read_text())

    def press(self, *keys):
        self.tmux("send-keys", "--", *keys)

    def resize(self, columns, lines):
        self.tmux("resize-window", "-x", columns, "-y", lines)

    def shows(self, *patterns):
        """Waits for a screen that has them all, and returns it."""
        screen = ""

        def matches():
            nonlocal screen
            screen = self.tmux("capture-pane", "-p")
            return all(re.search(pattern, screen, re.MULTILINE) for pattern in patterns)

        try:
            self.machine.wait_until(matches, str(patterns))
        finally:
            print(screen)
        return screen

    def has_colour(self):
        return bool(re.search(r"\033\[(\d+;)*3[0-8]", self.tmux("capture-pane", "-p", "-e")))


class StandIn(socketserver.ThreadingUnixStreamServer):
    """A daemon that answers with `status`, and holds other requests until `done` is set."""

    daemon_threads = True

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            request = json.loads(self.rfile.readline() or "{}")
            reply = {"ok": True, "status": self.server.status}
            if request.get("command", "status") != "status":
                self.server.requests.append(request)
                self.server.done.wait()
                reply = {"ok": False, "error": "a kernel is still running"}
            self.wfile.write(json.dumps({"version": 1, **reply}).encode() + b"\n")

    def __init__(self, machine):
        machine.runtime_dir.mkdir(exist_ok=True)
        super().__init__(str(machine.runtime_dir / "control.sock"), self.Handler)
        self.status, self.requests, self.done = None, [], threading.Event()

    def serve(self, tenants, gpus=1):
        cards = []
        for i in range(gpus):
            holdings = (each["gpus"][0] for each in tenants)
            held = sum(each["resident_bytes"] for each in holdings if each["uuid"] == f"GPU-{i}")
            sizes = {"total": 80 * GIB, "tenant": held, "free": 80 * GIB - held}
            card = {"index": i, "uuid": f"GPU-{i}", "name": "Card"}
            cards.append(card | {f"{k}_bytes": v for k, v in sizes.items()})
        self.status = {"daemon_pid": 1, "gpus": cards, "tenants": tenants}


@pytest.fixture
def stand_in(machine):
    with StandIn(machine) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.done.set()
        server.shutdown()
    os.unlink(server.server_address)  # or the machine would end this process as its daemon


def tenant(pid, job, state="running", gpu=0, size=GIB):
    holding = {"uuid": f"GPU-{gpu}", "resident_bytes": size, "swapped_bytes": None}
    names = {"job": job, "job_id": f"id-{pid}", "user": "ada", "priority": "normal"}
    return {"pid": pid, **names, "state": state, "waited_seconds": 0, "gpus": [holding]}


def cells(text):
    widths = (
        1 + (unicodedata.east_asian_width(c) == "W") - bool(unicodedata.combining(c)) for c in text
    )
    return sum(widths)


def test_it_needs_a_terminal_and_a_sane_interval(machine):
    child = machine.cli("top", check=False)
    assert (child.returncode, child.stdout) == (1, "")
    assert "needs a terminal" in child.stderr
    child = machine.cli("top", "--interval", "1ms", check=False)
    assert child.returncode == 2
    assert "from 100ms to 1h" in child.stderr
    Terminal(machine, TERM="dumb").shows("cannot move the cursor", "restored, status 1")


def test_the_keys_change_the_selected_tenant(machine):
    small, large = (machine.workload(options=["--name", name]) for name in ("small", "large"))
    small.hold(32 * MIB)
    large.hold(128 * MIB)
    top = Terminal(machine)
    top.shows(r"2 tenants: 2 idle", r"now .*▒ large ▒+·+$", rf"^> *{small.pid} small .* 32 MiB")
    assert top.has_colour()

    top.press("Down", "e")
    top.shows(
        rf"Evicted {large.pid} \(large\): moved 128 MiB",
        r"^>.* large .* evicted .* 0 B +128 MiB",
        rf"^\d\d:\d\d:\d\d +{large.pid} large +out +128 MiB +- ",
        "─▲",
    )
    top.press("Up", "p")
    top.shows("Paused", r"^>.* small .* paused")
    top.press("r")
    top.shows("Resumed", r"^>.* small .* evicted")
    for key, priority in ("+", "high"), ("-", "normal"), ("-", "low"):
        top.press(key)
        top.shows(rf"^>.* small .* {priority} ", f"to {priority}")
    assert [machine.tenant(each.pid)["priority"] for each in (small, large)] == ["low", "normal"]

    top.press("s")
    top.shows(r"JOB▲.*\n .* large .*\n>.* small ")
    top.press("S")
    top.shows(r"JOB▼.*\n>.* small .*\n .* large ")
    top.press("?")
    top.shows("Evict it", "Unknown")
    top.press("q", "q")
    top.shows(r"\Abefore\nrestored, status 0")
    large.ask("verify")


def test_limits_and_all_of_the_card_show_at_80_columns(machine):
    machine.workload(cotenant=False).hold(100 * MIB)
    server = machine.workload(options=["--name", "srv"])
    server.hold(100 * MIB)
    top = Terminal(machine)
    assert "LIMIT" not in top.shows("srv", r"tenants 1\d\d MiB +free \d+ MiB +others 1\d\d MiB")
    machine.cli("set", "srv", "--memory", "200M")
    top.shows("LIMIT", r"srv .* 0 B +200 MiB")
    machine.cli("set", "srv", "--memory", "50M")
    top.shows(r"srv .* 0 B +! +50 MiB")


def test_it_outlives_daemons_that_stop_and_die(machine):
    top = Terminal(machine)
    top.shows("no daemon", "GPU 0 ", "512 MiB")
    assert not machine.daemon_pid()
    daemon = machine.start_daemon()
    top.shows("0 tenants")

    daemon.signal(signal.SIGSTOP)
    top.press("?")
    top.shows("Evict it", r"No answer: these figures are \d+ s old")
    top.press("Escape")
    top.shows("GPU 0 ")
    daemon.signal(signal.SIGKILL)
    daemon.wait()
    top.shows("The daemon has ended", r"│.*\?")
    machine.start_daemon()
    top.shows("0 tenants")


def test_a_slow_request_holds_nothing_up_and_keys_hit_nobody_else(machine, stand_in):
    stand_in.serve([tenant(1, "one"), tenant(2, "two"), tenant(3, "three")])
    top = Terminal(machine)
    top.shows(r"^> +1 one")
    top.press("e", "e", "Down")
    top.shows(r"Evicting 1 \(one\)\.\.\.", r"^> +2 two")

    stand_in.serve([tenant(1, "one"), tenant(3, "three")])
    top.shows("selected tenant has gone")
    top.press("p", "Down")
    top.shows(r"^> +3 three")
    top.press("M-p")
    stand_in.done.set()
    top.shows(r"Evicting 1 \(one\) failed: a kernel is still running")
    assert stand_in.requests == [{"version": 1, "command": "evict", "who": "1"}]


def test_savings_show_in_all_and_for_each_hand_over(machine, stand_in):
    def evicted(times):
        sizes = {"copied_out": 1, "saved_blank": 8, "saved_unchanged": 4, "saved_compressed": 2}
        counts = {"evictions": times, "handover_seconds": times, "copied_in_bytes": 0}
        return counts | {f"{key}_bytes": times * size * GIB for key, size in sizes.items()}

    stand_in.serve([tenant(1, "one") | evicted(0), tenant(2, "two") | evicted(0)])
    top = Terminal(machine, size=(100, 24))
    assert "Saved" not in top.shows("2 two", "SAVED")
    stand_in.serve([tenant(1, "one") | evicted(1), tenant(2, "two") | evicted(2)])
    line = "Saved: 24 GiB blank, 12 GiB unchanged, 6 GiB by compression, of 45 GiB evicted."
    top.shows(line, r"1 one +out +1 GiB +- +1 s +14 GiB$", r"2 two +2 outs .* 28 GiB$")
    assert line in machine.cli("status").stdout
    assert "Saved: 8 GiB blank" in machine.cli("status", "--match", "one").stdout


def test_a_sliver_on_top_of_the_chart_hides_no_larger_tenant(machine, stand_in):
    sizes = {"large": 73, "middle": 6, "sliver": 1}
    stand_in.serve([tenant(i, job, size=sizes[job] * GIB) for i, job in enumerate(sizes, 1)])
    top = Terminal(machine)
    top.shows("80 GiB│.*[▁▂▃▄▅▆▇]", "3 sliver")
    screen = top.tmux("capture-pane", "-p", "-e")
    colour = re.findall(r"38;5;(\d+)m(?:\033\[\d+m)*middle", screen)[-1]
    assert re.search(rf"80 GiB.*48;5;{colour}m", screen)


def test_status_fits_80_columns(machine):
    machine.workload(options=["--name", "train.py"]).hold(100 * MIB)
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    machine.run(
        "sh", "-c", f"{COTENANT} status >{os.ttyname(theirs)}; echo end >{os.ttyname(theirs)}"
    )
    text = b""
    while not text.endswith(b"end\r\n"):
        text += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert max(map(len, text.splitlines())) <= 80
    assert re.search(rb"JOB .* USER .* RESIDENT .* GPU TIME +AGE\r\n.* train.py .* 100 MiB", text)
    assert "OVERHEAD" in machine.cli("status").stdout


def test_many_gpus_and_tenants_in_any_window(machine, stand_in):
    stand_in.serve([tenant(i, f"job{i}", STATES[i % 7], i % 8) for i in range(1, 201)], gpus=8)
    top = Terminal(machine)
    bars = (rf"^GPU {i} .*· +25 GiB/80 GiB " for i in range(8))
    top.shows(
        "200 tenants.*…$",
        *bars,
        r"job5 +ada +░ parked .* 1 GiB +unknown",
        r"o hand-overs +1/200\n\Z",
    )
    top.press("End")
    top.shows(r"^> +200 job200")
    for size in (1, 1), (20, 4):
        top.resize(*size)
    top.shows("Too small")
    top.press("e")
    top.resize(30, 6)
    top.shows(r"^> +200 job200 +░ paused$", r"200/200\n\Z")
    top.resize(60, 12)
    top.shows("5 GPUs need a taller window", r"^> +200 job200")
    top.resize(160, 90)
    top.shows("GPU 7 +Card", "80 GiB│", "OVERHEAD", r"^> +200 job200", r"200/200\n\Z")
    assert stand_in.requests == []


def test_names_stay_text_and_keep_the_columns(machine, stand_in):
    names = {
        "訓練ジョブ" * 9: "訓練ジョ",
        "x" + "訓" * 40: "x訓訓",
        "cafe\u0301": "cafe\u0301",
        "\033[2J\a\n\t": "?[2J???",
        "\x9b31m\u202eab\u200d": "?31m?ab?",
        "%s%n": "%s%n",
    }
    stand_in.serve([tenant(i, name) for i, name in enumerate(names, 1)])
    screen = Terminal(machine).shows(*map(re.escape, names.values()), "hand-overs")
    rows = re.findall(r"^.* unknown +unknown$", screen, re.MULTILINE)
    heading = re.search(r"^.*TIME", screen, re.MULTILINE)[0]
    assert [cells(row) for row in rows] == [cells(heading)] * len(names)


@pytest.mark.parametrize(
    ("options", "env", "unicode", "colour"),
    [
        ([], {"NO_COLOR": "1"}, True, False),
        ([], {"TERM": "vt100", "LC_ALL": "C"}, False, False),
        (["--ascii"], {"TERM": "screen"}, False, True),
        ([], {"TERM": "not-installed", "LC_ALL": "xx_XX.UTF-8"}, True, True),
    ],
)
def test_lesser_terminals(machine, stand_in, options, env, unicode, colour):
    stand_in.serve([tenant(1, "one"), tenant(2, "訓練", "idle")])
    top = Terminal(machine, *options, **env)
    top.shows(r"^> +1 one")
    top.press("Down")
    bar, row = ("█▒·", "訓練 +ada +▒") if unicode else (r"#=\.", r"\?\? +ada +=")
    screen = top.shows(f"now {bar}", f"^> +2 {row} idle")
    assert (screen.isascii(), top.has_colour()) == (not unicode, colour)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_restores_the_terminal(machine, number):
    top = Terminal(machine)
    top.shows("no daemon")
    os.kill(top.pid, number)
    screen = top.shows(r"\Abefore$", f"restored, status {128 + number}")
    assert "no daemon" not in screen
    assert top.tmux("display-message", "-p", "#{cursor_flag}") == "1\n"


def test_it_ends_with_its_terminal(machine):
    top = Terminal(machine)
    top.shows("no daemon")
    top.tmux("kill-server")
    machine.wait_until(lambda: not is_alive(top.pid), "top to end")
