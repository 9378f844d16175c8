/** One screen, by purpose. A test checks that it names every command. */
export const OVERVIEW = `Usage: mesh COMMAND [options]

Commands, terminals, jobs and files on all your machines, with no keys to copy.

Start     mesh up --name laptop         also: down, restart, daemon, service
Pair      mesh invite                   then, on the other: mesh join CODE
Install   mesh add ubuntu@203.0.113.7   also: upgrade
Look      mesh ls                       also: status, doctor, audit, ui
Run       mesh exec atlas uname -a      also: shell, terminal, job
Copy      mesh cp -r src atlas:work/    also: mv, sync
Reach     mesh forward atlas 8888       also: pipe, relay, screenshot, screen
SSH       mesh ssh atlas                also: ssh-config, ssh-proxy
Friends   mesh code                     then they run: mesh trust CODE
Control   mesh remove old-laptop        also: rename, tag, untag, leave
          mesh allow laptop exec,jobs   also: block, unblock
Agents    mesh mcp install              also: agent
Tab key   mesh completion bash

mesh COMMAND --help has each command's options and an example.
mesh --version prints the version.
`;
