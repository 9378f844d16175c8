// The soak's scenarios, in small.
import t from "tap";
import { commands } from "../soak/commands.js";
import { crashes } from "../soak/crashes.js";
import { cuts } from "../soak/cuts.js";
import { needsLinux } from "../support/needs.js";

t.test("a daemon is killed during each kind of change", (t) => crashes(t, 5));
t.test("links are cut under streams of each kind", (t) => cuts(t, 10));
t.test("many commands at once, a third of them cancelled", needsLinux, (t) => commands(t, 150, 50));
