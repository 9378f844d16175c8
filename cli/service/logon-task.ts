import { join } from "node:path";
import { powerShell, quoteForPowerShell as quote, systemProgram } from "../../daemon/control.js";
import { escapeXml, must, type Launch, type Manager, type Run } from "./manager.js";

/** `stopDaemon` stands in for ending the task, which could take the jobs and terminals with it. */
export function logonTask(run: Run, meshHome: string, user: string, stopDaemon: () => Promise<unknown>): Manager {
  const file = join(meshHome, "logon-task.xml");
  // All users share one list of tasks.
  const name = `mesh-${user.replace(/[^\p{L}\p{N}]/gu, "-")}`;
  const schtasks = systemProgram("schtasks.exe");
  // schtasks reports in the local language; this does not.
  const state = (): string =>
    run(powerShell(), "-NoProfile", "-Command", `(Get-ScheduledTask -TaskName '${name}').State`).said;
  return {
    file,
    logs: join(meshHome, "logs", "daemon.log"),
    render: (launch) => render(launch, user),
    obstacle: () => undefined,
    isEnabled: () => ["Ready", "Running", "Queued"].includes(state()),
    isRunning: () => state() === "Running",
    enable: () => must(run, schtasks, "/Create", "/F", "/TN", name, "/XML", file),
    async restart() {
      await stopDaemon();
      must(run, schtasks, "/Run", "/TN", name);
    },
    async disable() {
      const wasRunning = state() === "Running";
      if (run(schtasks, "/Query", "/TN", name).ok) must(run, schtasks, "/Delete", "/F", "/TN", name);
      if (wasRunning) await stopDaemon();
    },
  };
}

function render({ words, env }: Launch, user: string): Buffer {
  // A task cannot set variables, so PowerShell does. A headless conhost gives it a console with no window: Windows
  // Terminal ignores -WindowStyle Hidden, and closing its window would end the daemon.
  const script = [
    ...Object.entries(env).map(([name, value]) => `$env:${name} = ${quote(value)}`),
    `& ${words.map(quote).join(" ")}`,
    "exit $LASTEXITCODE",
  ].join("\n");
  const encoded = Buffer.from(script, "utf16le").toString("base64");
  const account = `<UserId>${escapeXml(user)}</UserId>`;
  const xml = `<?xml version="1.0" encoding="UTF-16"?>
<Task version="1.2" xmlns="http://schemas.microsoft.com/windows/2004/02/mit/task">
  <Triggers><LogonTrigger>${account}</LogonTrigger></Triggers>
  <Principals>
    <Principal id="Author">${account}<LogonType>InteractiveToken</LogonType><RunLevel>LeastPrivilege</RunLevel></Principal>
  </Principals>
  <Settings>
    <MultipleInstancesPolicy>Parallel</MultipleInstancesPolicy>
    <DisallowStartIfOnBatteries>false</DisallowStartIfOnBatteries>
    <StopIfGoingOnBatteries>false</StopIfGoingOnBatteries>
    <ExecutionTimeLimit>PT0S</ExecutionTimeLimit>
    <Priority>5</Priority>
  </Settings>
  <Actions Context="Author">
    <Exec>
      <Command>${escapeXml(systemProgram("conhost.exe"))}</Command>
      <Arguments>--headless ${escapeXml(powerShell())} -NoProfile -NonInteractive -EncodedCommand ${encoded}</Arguments>
    </Exec>
  </Actions>
</Task>
`;
  return Buffer.from(`\uFEFF${xml}`, "utf16le");
}
