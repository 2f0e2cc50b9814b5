package main

import "github.com/spf13/cobra"

// sections are the headings of the help, in the order that a new user meets them.
var sections = []*cobra.Group{
	{ID: "start", Title: "Get started:"},
	{ID: "servers", Title: "Servers and credentials:"},
	{ID: "decide", Title: "Decide what may run:"},
	{ID: "look", Title: "Look back:"},
}

func (a *app) commands() []*cobra.Command {
	all := []*cobra.Command{a.daemonCommand(), versionCommand()}
	for i, commands := range [][]*cobra.Command{
		{demoCommand(), a.scanCommand(), a.setupCommand(), a.statusCommand(), a.uiCommand()},
		{
			a.addCommand(), a.removeCommand(), a.connectCommand(), a.secretCommand(), a.loginCommand(), a.logoutCommand(),
			a.tokenCommand(), a.sandboxCommand(),
		},
		{
			a.reviewCommand(), a.approveCommand(), a.denyCommand(), a.revokeCommand(), a.restoreCommand(), a.flowCommand(),
			a.lockCommand(), a.checkCommand(),
		},
		{a.logCommand(), a.toolsCommand(), a.rulesCommand()},
	} {
		for _, command := range commands {
			command.GroupID = sections[i].ID
		}
		all = append(all, commands...)
	}
	return all
}
