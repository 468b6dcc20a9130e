package main

import "github.com/urfave/cli/v2"

func commands() []*cli.Command {
	return []*cli.Command{
		runCommand(),
		validateCommand(),
		planCommand(),
		simulateCommand(),
		psCommand(),
		statusCommand(),
		whyCommand(),
		eventsCommand(),
		logsCommand(),
		metricsCommand(),
		requestCommand("start", "start an app or group that is down"),
		requestCommand("stop", "stop a pod, group or app gracefully"),
		requestCommand("restart", "stop a pod, group or app, and start it again"),
		signalCommand(),
		execCommand(),
		waitCommand(),
		rmCommand(),
		gcCommand(),
		imageCommand(),
		schemaCommand(),
		versionCommand(),
		completionCommand(),
		completeCommand(),
	}
}
