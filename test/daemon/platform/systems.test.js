// The parts of macOS's and Windows' code that can run anywhere. test/windows runs the rest of the latter.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { parseLocation, parseLocations } from "../../../dist/cli/locations.js";
import { diagnoseMachine, diagnoseNetwork } from "../../../dist/daemon/features/doctor/server/diagnosis.js";
import { nameProblem } from "../../../dist/daemon/features/transfers/names.js";
import { toBytes } from "../../../dist/daemon/features/transfers/protocol.js";
import { adviceFor } from "../../../dist/daemon/platform/file-errors.js";
import { parseVmStat } from "../../../dist/daemon/platform/memory.js";
import { parseNvidia } from "../../../dist/daemon/platform/nvidia.js";
import { processStamp } from "../../../dist/daemon/platform/processes.js";
import { explainLoadFailure } from "../../../dist/daemon/platform/support.js";
import { overlayLogon } from "../../../dist/daemon/platform/windows/environment.js";
import { locateDaemon } from "../../../dist/daemon/state/daemon-address.js";
import { exactly } from "../../support/exactly.js";
import { needs } from "../../support/needs.js";

t.test("paths typed on Windows", async (t) => {
  const paths = {
    "C:file": "C:\\work\\file",
    "c:": "c:\\work\\.",
    "\\top\\": "C:\\top\\",
    "sub\\.": "C:\\work\\sub\\.",
    "~": "~",
    "D:/x": "D:/x",
    "\\\\nas\\share\\x": "\\\\nas\\share\\x",
  };
  for (const [typed, path] of Object.entries(paths))
    t.equal(parseLocation(typed, "C:\\work", "win32").path.toLowerCase(), path.toLowerCase(), typed);
  const client = { call: async () => ({ machines: [{ name: "q" }] }) };
  t.strictSame(await parseLocations(client, ["q:", "Q:\\dir"]), [
    { machine: "q", path: "~" },
    { machine: "q", path: "\\dir" },
  ]);
});

t.test("every spelling of a Windows device is refused as a name", async (t) => {
  for (const name of ["CONIN$", "conout$.txt", "nul .txt", "COM¹", "lpt³.x"])
    t.match(nameProblem("win32", toBytes(name)), /device/, name);
  for (const name of ["console", "nul x", "com10"]) t.equal(nameProblem("win32", name), undefined, name);
});

t.test("a logon's variables win on Windows, and the daemon's PATH comes last", async (t) => {
  t.strictSame(overlayLogon({ PATH: "C:\\node;C:\\os", TEMP: "old" }, { Path: "C:\\os;C:\\new;", Temp: "new" }, "H"), {
    Path: "C:\\os;C:\\new;C:\\node",
    Temp: "new",
    USERPROFILE: "H",
  });
});

t.test("an engine that Windows cannot load is not blamed on npm", async (t) => {
  const refusal = Object.assign(new Error("The specified module could not be found.\r\niroh.node"), {
    code: "ERR_DLOPEN_FAILED",
  });
  const error = new Error("npm has a bug", { cause: new Error("Cannot find module", { cause: refusal }) });
  t.match(explainLoadFailure(error, "win32"), { message: /found\. iroh\.node$/, suggestion: /VCRUNTIME140.*winget/ });
  const other = new Error("other");
  t.equal(explainLoadFailure(other, "win32"), other);
});

t.test("by macOS's rules, a daemon whose pid has been reused is not running", needs("/bin/ps"), async (t) => {
  t.intercept(process, "platform", { value: "darwin" });
  const home = t.testdir();
  const locate = (stamp) => {
    writeFileSync(join(home, "daemon.json"), JSON.stringify({ url: "u", token: "t", pid: process.pid, stamp }));
    return locateDaemon(home);
  };
  // Root's processes were always checked.
  t.intercept(process, "geteuid", { value: () => 501 });
  t.throws(() => locate("Mon Jan  1 00:00:00 2024"), { code: exactly("daemon_not_running") });
  t.equal(locate(processStamp(process.pid)).pid, process.pid);
});

t.test("macOS's privacy settings are named", async (t) => {
  t.match(adviceFor({ code: "EPERM" }, "darwin"), /Full Disk Access/);
  t.equal(adviceFor({ code: "EACCES" }, "darwin"), undefined);
  t.equal(adviceFor({ code: "EPERM" }, "linux"), undefined);

  const nothing = { relays: [], addresses: [], reports: [], peers: [] };
  const facts = { ...nothing, setting: "off", mdns: "on", isLocalNetworkDenied: true };
  const denied = { status: "warn", cure: /Privacy & Security > Local Network/ };
  t.match(
    diagnoseNetwork(facts).find(({ name }) => name === "mdns"),
    denied,
  );
  const machine = { name: "nas", path: null, addresses: ["192.168.1.9:8781"] };
  t.match(diagnoseMachine(facts, { machine }, false), denied);
});

t.test("a Mac's free memory counts what the cache would give back", async (t) => {
  const output = `Mach Virtual Memory Statistics: (page size of 16384 bytes)
Pages free:                                1.
Pages active:                           1000.
Pages inactive:                           20.
Pages speculative:                       300.
Pages wired down:                       4000.`;
  t.equal(parseVmStat(output), 321 * 16384);
});

t.test("one bad card does not hide the good ones", async (t) => {
  const rows = "0, NVIDIA A100, 40960, 5, 0\n1, [GPU is lost], [N/A], [N/A], [N/A]\n";
  for (const code of [14, 15])
    t.match(parseNvidia(code, rows, "WARNING"), { status: "ok", cards: { length: 1, 0: { model: "NVIDIA A100" } } });
  t.equal(parseNvidia(15, "Unable to determine the device handle for GPU0", "").status, "failed");
  t.equal(parseNvidia(9, rows, "").status, "failed");
});
