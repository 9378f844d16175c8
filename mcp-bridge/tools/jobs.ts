import { z } from "zod";
import { startJob } from "../../daemon/client/start-job.js";
import { MachineArgument, type Toolbox } from "../toolbox.js";

export function addJobTools(toolbox: Toolbox): void {
  const { client } = toolbox;

  toolbox.add("job_start", {
    description:
      "Start long work (training, a big build) and return its jobId at once. A job outlives this conversation, the " +
      "link and the daemon, but not a reboot. It has no input and no terminal; stdout and stderr go to one log. " +
      "Run a destructive command only when the user asked for that.",
    effect: "destroys",
    input: {
      machine_id: MachineArgument,
      command: z.string().min(1),
      name: z.string().optional(),
      cwd: z.string().optional(),
      env: z.record(z.string(), z.string()).optional(),
      gpu_index: z
        .int()
        .min(0)
        .optional()
        .describe("Reserve this NVIDIA card for the job, and set CUDA_VISIBLE_DEVICES"),
      idempotency_key: z.string().optional().describe("Calls that repeat it get the same job, so a retry is safe"),
    },
    run: ({ machine_id, gpu_index, idempotency_key, ...rest }, { signal }) =>
      startJob(client, machine_id, { ...rest, gpuIndex: gpu_index, idempotencyKey: idempotency_key }, signal),
  });
}
