package main

import "github.com/spf13/cobra"

func (a *app) uiCommand() *cobra.Command { return &cobra.Command{Use: "ui", Hidden: true} }
