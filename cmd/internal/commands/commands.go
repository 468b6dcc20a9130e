package commands

import (
	"slices"

	"github.com/urfave/cli/v2"
)

// commandsFor spares the commands that must start fast from setting up all the others.
func commandsFor(args []string) []*cli.Command {
	at := 1
	if at < len(args) && args[at] == "--root" {
		at += 2
	}
	switch {
	case at >= len(args):
	case args[at] == "run":
		return []*cli.Command{notifying(runCommand())}
	case args[at] == "exec":
		return []*cli.Command{execCommand()}
	}
	return slices.Concat([]*cli.Command{
		notifying(runCommand()),
		validateCommand(),
		planCommand(),
		simulateCommand(),
		psCommand(),
		statusCommand(),
		whyCommand(),
		eventsCommand(),
		orPodBefore(logsCommand()),
		metricsCommand(),
		requestCommand("start", "start an app or group that is down"),
		deleting(requestCommand("stop", "stop a pod, group or app gracefully")),
		requestCommand("restart", "stop a pod, group or app, and start it again"),
		signalCommand(),
		execCommand(),
		waitCommand(),
		deleting(rmCommand()),
		deleting(gcCommand()),
	}, workloadCommands(), runtimeCommands(), machineCommands(), []*cli.Command{
		imageCommand(),
		schemaCommand(),
		versionCommand(),
		completionCommand(),
		completeCommand(),
	})
}
