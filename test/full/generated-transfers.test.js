// The generated cases of copy-like-cp.test.js, sync.test.js and hostile-source.test.js, with many more inputs.
import t from "tap";
import { generatedTries } from "../daemon/lying-source.js";
import { likeGit, likeRsync } from "../daemon/sync-trees.js";
import { a, generatedSteps, needsGnu } from "../daemon/twin-trees.js";
import { needs } from "../support/needs.js";
import { setting } from "../support/seed.js";

const ROUNDS = setting("MESH_SOAK_INPUTS", 300) / 10;

t.test("generated trees and paths give what cp, mv and rsync give", needsGnu, (t) => generatedSteps(t, ROUNDS));

t.test("generated syncs give what rsync gives", needsGnu, (t) => likeRsync(t, ROUNDS * 1.5));

t.test("generated rules ignore what git ignores", needs("git"), (t) => likeGit(t, ROUNDS));

t.test("no series of tries writes anywhere but the destination that was named", (t) => generatedTries(t, a, 0.5));
