import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { escapeXml, must, type Launch, type Manager, type Run } from "./manager.js";

const LABEL = "mesh.daemon";
const UNLOAD_DEADLINE_MS = 25_000;

export function launchd(run: Run, home: string, uid: number): Manager {
  const file = join(home, "Library", "LaunchAgents", `${LABEL}.plist`);
  const logs = join(home, "Library", "Logs", "mesh.log");
  const domain = `gui/${uid}`;
  const target = `${domain}/${LABEL}`;
  const describe = (): ReturnType<Run> => run("launchctl", "print", target);
  const unload = async (): Promise<void> => {
    run("launchctl", "bootout", target);
    // bootout returns before the agent has gone, and until then it cannot be loaded again.
    for (const deadline = performance.now() + UNLOAD_DEADLINE_MS; describe().ok && performance.now() < deadline;)
      await sleep(100);
  };
  return {
    file,
    logs,
    render: (launch) => render(launch, logs),
    withWords: (plist, meshHome, words) =>
      plist.includes(variable("MESH_HOME", meshHome))
        ? plist.replace(/<key>ProgramArguments<\/key>.*?<\/array>/s, () => programArguments(words))
        : undefined,
    obstacle: () =>
      run("launchctl", "print", domain).ok
        ? undefined
        : "You are not logged in at this Mac's desktop. The agent starts when you next log in there.",
    isEnabled: () => describe().ok,
    isRunning: () => /^\s*state = running$/m.test(describe().said),
    enable: () => must(run, "launchctl", "enable", target),
    async restart() {
      await unload();
      must(run, "launchctl", "bootstrap", domain, file);
    },
    disable: unload,
  };
}

function render({ words, env }: Launch, logs: string): string {
  const variables = Object.entries(env).map(([name, value]) => variable(name, value));
  return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key>${string(LABEL)}
  ${programArguments(words)}
  <key>EnvironmentVariables</key><dict>${variables.join("")}</dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>AbandonProcessGroup</key><true/>
  <key>ProcessType</key><string>Interactive</string>
  <key>StandardErrorPath</key>${string(logs)}
</dict>
</plist>
`;
}

function programArguments(words: string[]): string {
  return `<key>ProgramArguments</key><array>${words.map(string).join("")}</array>`;
}

function variable(name: string, value: string): string {
  return `<key>${name}</key>${string(value)}`;
}

function string(text: string): string {
  return `<string>${escapeXml(text)}</string>`;
}
