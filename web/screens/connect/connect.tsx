import type { JSX } from "preact";
import { Screen } from "../../components/screen.js";
import { CodeButton } from "./code.js";
import { Codes } from "./codes.js";
import { Guests } from "./guests.js";
import { InviteButton } from "./invite.js";
import { JoinButton, TrustButton } from "./redeem.js";

export function ConnectScreen(): JSX.Element {
  return (
    <Screen title="Connect" summary="Add your own machines for good, or let a friend in for a while">
      <div class="halves">
        <div class="card offer">
          <h2>Your own machines</h2>
          <p>An invite adds a machine to your fleet, where it stays until you remove it.</p>
          <div class="actions">
            <InviteButton label="Make an invite" />
            <JoinButton />
          </div>
        </div>
        <div class="card offer">
          <h2>A friend</h2>
          <p>A connection code lets one guest drive this machine, for a day at most.</p>
          <div class="actions">
            <CodeButton />
            <TrustButton />
          </div>
        </div>
      </div>
      <Guests />
      <Codes />
    </Screen>
  );
}
