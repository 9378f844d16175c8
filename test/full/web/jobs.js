export async function jobs(t, { tab, page, laptop, atlas }) {
  await tab.click("Jobs");
  await tab.sees("No jobs");
  await tab.click("Start a job");
  await tab.field("Machine").selectOption("atlas");
  const bar = "printf 'one\\n\\r[#  ] 10%%\\r[## ] 50%%'";
  await tab.field("Command").fill(`${bar}\nuntil [ -e go ]; do sleep 0.2; done; printf '\\r[###] 100%%\\n'; sleep 600`);
  await tab.field("Name").fill("train");
  await tab.field("Folder").fill("missing");
  await tab.click("Start");
  await tab.sees(/missing/, page.getByRole("alert"));
  await tab.field("Folder").fill("");
  await tab.field("Reserve a card").selectOption("0");
  await tab.click("Start");
  await tab.shows(/^one\n\[## \] 50%\n*$/);
  atlas.write("go", "");
  await tab.shows(/^one\n\[###\] 100%\n*$/);
  t.strictSame(await tab.faults(), []);

  const command = "echo first; yes 0123456789 | head -c 33000000; echo last; exit 2";
  await laptop.call("POST", "/v1/machines/laptop/jobs", { name: "flood", command });
  await tab.click("Jobs");
  await tab.sees("Failed with 2", tab.row("flood"));
  await tab.sees("Card 0", tab.row("train"));
  t.strictSame(await tab.faults(), []);
  await tab.click("Cancel job: train");
  await tab.click("End the job");
  await tab.sees("Cancelled", tab.row("train"));
  t.equal((await laptop.call("GET", "/v1/machines/atlas/jobs")).jobs[0].status, "cancelled");

  await tab.click("flood");
  await tab.shows(/^last$/m);
  await tab.click("Start");
  await tab.shows(/^first\n0123456789$/m);
  await tab.click("Later");
  await tab.sees("31.5 MiB of output, shown from 64.0 KiB");
}
