package main

import "github.com/spf13/cobra"

func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.setupCommand(),
		a.statusCommand(),
		a.scanCommand(),
		a.connectCommand(),
		a.daemonCommand(),
		a.secretCommand(),
		a.addCommand(),
		a.removeCommand(),
		a.loginCommand(),
		a.logoutCommand(),
		a.tokenCommand(),
		a.revokeCommand(),
		a.restoreCommand(),
		a.reviewCommand(),
		a.approveCommand(),
		a.denyCommand(),
		a.lockCommand(),
		a.checkCommand(),
		a.rulesCommand(),
		a.flowCommand(),
		a.sandboxCommand(),
		a.toolsCommand(),
		a.uiCommand(),
		a.logCommand(),
		demoCommand(),
		versionCommand(),
	}
}
