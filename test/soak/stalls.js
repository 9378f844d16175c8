// The deadlines that are too long to wait for in `npm test`.
import { startFleet } from "../support/machine.js";
import { startLiar } from "../support/rogue.js";
import { timed, until } from "../support/wait.js";

const MAX_STREAMS = 1024;

export async function stalls(t) {
  const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"]);
  const liar = await startLiar(t, laptop);
  const api = "/v1/machines/liar";
  let arrived = 0;
  liar.lie = (stream, request) => {
    arrived++;
    if (request.includes("/v1/files")) stream.write("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf");
  };

  const command = timed(() => laptop.exec("liar", "true"));
  const halfAnswered = timed(() => laptop.api("GET", `${api}/files/content?path=x`).catch(({ code }) => code));
  await until("both to arrive", () => arrived === 2);
  const crowd = Array.from({ length: MAX_STREAMS }, () => timed(() => laptop.error("GET", `${api}/jobs`)));
  // QUIC hands back the places of finished streams in batches, so a few may be missing.
  await until("the link to fill", () => arrived > MAX_STREAMS - 16);

  const endsWithin = (seconds, [ms, outcome], expected, what) => {
    t.match(outcome, expected, what);
    t.ok(ms < (seconds + 10) * 1000, `after ${Math.round(ms / 1000)} s`);
  };
  t.equal((await laptop.exec("atlas", "echo fine")).stdout, "fine\n", "another machine is reached meanwhile");
  endsWithin(30, await command, { status: "unknown" }, "a stream that is never opened");
  endsWithin(75, await halfAnswered, "ECONNRESET", "a reply that stops halfway");
  const all = await Promise.all(crowd);
  for (const [seconds, code, count] of [
    [3, "cap_reached", MAX_STREAMS + 2 - arrived],
    [75, "link_lost", arrived - 2],
  ]) {
    const times = all.flatMap(([ms, error]) => (error.code === code ? ms : []));
    t.ok(count > 0);
    endsWithin(seconds, [Math.max(...times), times.length], count, `${count} requests end with ${code}`);
  }
  for (const machine of [laptop, atlas])
    await until("the streams to go", async () => (await machine.call("GET", "/v1/daemon")).openStreams === 0);
}
