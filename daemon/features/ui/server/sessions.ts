import type { IncomingMessage } from "node:http";
import { MeshError } from "../../../base/errors.js";
import { exactTime } from "../../../base/text.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { isFromOtherUser } from "../../../platform/socket-owner.js";
import { secretOf, Secrets } from "./guard.js";

const suggestion = "Run mesh ui for a new link.";

/** A link's secret is exchanged once for a session, which lasts as long as the server. */
export class Sessions {
  readonly #links = new Secrets<{ sameUser: boolean }>();
  readonly #sessions = new Secrets<true>();

  issueLink(sameUser: boolean): string {
    return this.#links.issue({ sameUser }, TIMEOUTS.pageLink);
  }

  async exchange(request: IncomingMessage): Promise<string> {
    const secret = secretOf(request);
    // A link that was passed to a browser is in its command line, which every user can read.
    if (this.#links.get(secret)?.sameUser && (await isFromOtherUser(request.socket))) {
      throw new MeshError("unauthorized", "This link is only for a browser of the user who runs mesh.", {
        suggestion: "For another user's browser, run: mesh ui --no-open",
      });
    }
    if (this.#links.spend(secret)) return this.#sessions.issue(true);
    const message = `This link has been used, or is more than ${exactTime(TIMEOUTS.pageLink)} old.`;
    throw new MeshError("unauthorized", message, { suggestion });
  }

  require(request: IncomingMessage): void {
    if (!this.#sessions.get(secretOf(request)))
      throw new MeshError("unauthorized", "This browser is not signed in.", { suggestion });
  }
}
