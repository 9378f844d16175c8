# zsh reads this through ZDOTDIR before a command. The script comes from ../startup-files.ts.
eval "$MESH_STARTUP"
