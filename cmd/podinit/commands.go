package main

import "github.com/urfave/cli/v2"

func commands() []*cli.Command {
	return []*cli.Command{
		runCommand(),
		validateCommand(),
		planCommand(),
		simulateCommand(),
		imageCommand(),
		schemaCommand(),
		versionCommand(),
	}
}
