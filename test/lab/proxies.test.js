// The fleet's relay, behind a reverse proxy and beyond an HTTP proxy.
import t from "tap";
import { needsRoot } from "../support/needs.js";
import { until } from "../support/wait.js";
import { Lab, needsLab, startHub } from "./lab.js";

t.jobs = 2;

const HTTP_PROXY = `http.createServer((_request, response) => response.writeHead(403).end())
  .on("connect", ({ url, headers }, client) => {
    client.on("error", () => {});
    if (headers["proxy-authorization"] !== "Basic " + btoa("me:secret")) return client.end("HTTP/1.1 407 No\\r\\n\\r\\n");
    const [host, port] = url.split(":");
    const server = net.connect(port, host, () => client.write("HTTP/1.1 200 OK\\r\\n\\r\\n"));
    stream.pipeline(client, server, client, () => {});
  })
  .listen(3128, () => console.log("up"))`;

t.test("a guest whose only way out is an HTTP proxy gets a lane through the issuer's relay", needsLab, async (t) => {
  const lab = new Lab(t);
  const proxy = lab.machine("proxy");
  const url = `http://me:secret@${proxy.address}:3128`;
  const guest = lab.machine("guest", { on: lab.router("noudp"), env: { HTTPS_PROXY: url, HTTP_PROXY: url } });
  guest.on.run("nft", `insert rule ip lab across iifname br0 ip daddr != ${proxy.address} drop`);
  const issuer = lab.machine("issuer", { on: lab.router("noudp") });
  const started = proxy.spawn([process.execPath, "-e", HTTP_PROXY]).waitFor(/up/);
  const [hub] = await Promise.all([startHub(lab), issuer.up(), guest.up(), started]);
  await hub.admit(issuer);
  await guest.ok("trust", await issuer.ok("code"));

  const copy = await guest.sh(
    "head -c 20M /dev/urandom >data && mesh cp data issuer: && mesh exec issuer cat data | cmp - data",
  );
  t.equal(copy.code, 0);
  t.notMatch(copy.stderr, /lane/);
  t.match((await issuer.json("audit")).entries.at(-1), { action: "exec", detail: { lane: true } });

  await guest.ok("join", await hub.ok("invite"));
  await until("it to be found at the relay", async () => /ok +relay +Using/.test((await guest.mesh("doctor")).stdout));
});

t.test("a reverse proxy that refuses WebSockets is named, and tried rarely", needsRoot("nft", "nginx"), async (t) => {
  const hub = new Lab(t).machine("hub");
  const temp = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${hub.home};`);
  const startNginx = (upgrade) => {
    const config = `daemon off; master_process off; pid ${hub.path("pid")}; events {}
      http { log_format brief '$msec $uri'; access_log ${hub.write("log", "")} brief; ${temp.join(" ")}
        server { listen 80; location / { proxy_pass http://127.0.0.1:8782; ${upgrade} } } }`;
    return hub.spawn(["nginx", "-e", "stderr", "-c", hub.write("nginx.conf", config)]);
  };
  const nginx = startNginx("");
  await hub.up();
  await hub.ok("relay", "enable", "--url", `http://${hub.address}`, "--listen", "127.0.0.1:8782");
  const attempts = () => [...hub.read("log").matchAll(/(\S+) \/relay/g)].map(([, at]) => Number(at));
  await until("three attempts", () => attempts().length >= 3);
  const [first, , third] = attempts();
  t.ok(third - first > 3, `three attempts took ${third - first} s`);
  t.match(await hub.mesh("doctor"), { code: 1, stdout: /fail +relay .*refuses WebSockets: status 4.*\n.*Upgrade/ });

  nginx.kill();
  await nginx.done;
  startNginx("proxy_http_version 1.1; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;");
  await until("it to connect", async () => (await hub.json("relay", "status")).serving.clients === 1, 60_000);
  t.match(await hub.ok("doctor"), /ok +relay/);
});
