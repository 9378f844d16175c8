// Preloaded into a daemon, so that a test need not wait a minute for a rate or a deadline.
import { AGENT_LIMITS } from "../../dist/daemon/api/agent-limits.js";

Object.assign(AGENT_LIMITS, JSON.parse(process.env.TEST_AGENT_LIMITS));
