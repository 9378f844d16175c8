import type { Command } from "commander";
import { meshHome } from "../../daemon/client/client.js";
import { setCurrent } from "../../daemon/control.js";
import { define, defineReport } from "../arguments.js";
import { print, report, say } from "../output.js";
import { Service, type ServiceStatus } from "../service/service.js";

const DAEMON = {
  service: "The daemon is running as the service.",
  "by-hand": "The daemon is running, started by hand.",
  stopped: "The daemon is not running. To start it: mesh up",
};

export function register(program: Command): void {
  const service = define(program, "service", "start mesh at every login", "mesh service install");

  defineReport(service, "install", "start the daemon now and at every login", "mesh service install").action(
    async () => {
      setCurrent(meshHome());
      const status = await new Service(meshHome()).install();
      report(status, describe);
      if (!status.enabled) process.exitCode = 1;
    },
  );

  defineReport(service, "uninstall", "stop the service and remove it", "mesh service uninstall").action(async () =>
    report(await new Service(meshHome()).uninstall(), describe),
  );

  defineReport(service, "status", "show whether it is installed and running", "mesh service status").action(() =>
    report(new Service(meshHome()).status(), describe),
  );
}

function describe({ file, installed, enabled, daemon, notes }: ServiceStatus): void {
  const state = enabled ? "starts at login" : "is written, but not enabled";
  print(installed ? `The service ${state}: ${file}` : "The service is not installed.", DAEMON[daemon]);
  say(...notes);
}
