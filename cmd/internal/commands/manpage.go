//go:build manpage

package commands

import (
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"podinit/stage0/config"
)

// With the tag manpage, the program prints podinit(1) and does nothing else, so
// the page comes from the real commands and costs the real binary nothing.
func init() {
	if _, err := os.Stdout.WriteString(manPage(newApp(commandsFor(nil)), os.Args[1])); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

const manDescription = `.SH DESCRIPTION
podinit is the PID 1 of a pod: on a host, in a container or in a virtual machine.
It isolates the apps, restarts them by rules and supervision trees, and says why something died.
It reads its own manifests, Kubernetes workloads, appc pods and OCI bundles, and needs no daemon.
.PP
Run as
.BR podinit\-oci ,
it is an OCI runtime.
Flags may stand before or after operands.
`

const manEnd = `.SH EXIT STATUS
.B podinit run
gives the deciding app's exit code, or one of these:
.TP
.B 124
The pod's deadline passed.
.TP
.B 125
An error of podinit's own, from any command.
.TP
.BR 126 ", " 127
An app's command cannot be run, or cannot be found.
.TP
.BI 128+ N
.RI "The deciding app died of signal " N .
.SH FILES
.TP
.I ` + config.DefaultFile + `
The operator's settings.
.TP
.I ` + systemRoot + `
Pods' records and the image store, when run as root.
.TP
.IR PREFIX /share/doc/podinit
The full manual, example pods and third\-party notices.
.SH SEE ALSO
.BR cgroups (7),
.BR namespaces (7)
`

func manPage(app *cli.App, date string) string {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH PODINIT 1 %s \"podinit %s\" \"User Commands\"\n", date, app.Version)
	fmt.Fprintf(&page, ".SH NAME\npodinit \\- %s\n", roff(app.Usage))
	page.WriteString(".SH SYNOPSIS\n.B podinit\n.I COMMAND\n.RI [ FLAG ...]\n.RI [ OPERAND ...]\n" + manDescription)
	page.WriteString(manProse(app.Description) + ".SH OPTIONS\n" + manFlags(app.Flags) + ".SH COMMANDS\n")
	page.WriteString(manCommands(app.Name, app.Commands) + manEnd)
	return page.String()
}

func manCommands(parent string, commands []*cli.Command) string {
	var text strings.Builder
	for _, command := range commands {
		if command.Hidden {
			continue
		}
		name := parent + " " + command.Name
		fmt.Fprintf(&text, ".SS \"%s\"\n", roff(strings.TrimSpace(name+" "+command.ArgsUsage)))
		text.WriteString(roff(command.Usage) + "\n" + manProse(command.Description) + manFlags(command.Flags))
		text.WriteString(manCommands(name, command.Subcommands))
	}
	return text.String()
}

// manProse refills paragraphs, and keeps indented lines, which are examples, as they are.
func manProse(description string) string {
	var text strings.Builder
	for paragraph := range strings.SplitSeq(description, "\n\n") {
		if paragraph == "" {
			continue
		}
		text.WriteString(".PP\n")
		inExample := false
		for line := range strings.Lines(paragraph) {
			if indented := strings.HasPrefix(line, " "); indented != inExample {
				inExample = indented
				text.WriteString(map[bool]string{true: ".nf\n", false: ".fi\n"}[indented])
			}
			text.WriteString(roff(strings.TrimRight(line, " \n")) + "\n")
		}
		if inExample {
			text.WriteString(".fi\n")
		}
	}
	return text.String()
}

// manFlags takes each flag's words from its line of --help.
func manFlags(flags []cli.Flag) string {
	var text strings.Builder
	for _, flag := range flags {
		if visible, knows := flag.(cli.VisibleFlag); knows && !visible.IsVisible() {
			continue
		}
		names, usage, _ := strings.Cut(flag.String(), "\t")
		if names, _, repeats := strings.Cut(names, " [ "); repeats {
			fmt.Fprintf(&text, ".TP\n\\fB%s\\fR (may be repeated)\n", roff(names))
		} else {
			fmt.Fprintf(&text, ".TP\n\\fB%s\\fR\n", roff(names))
		}
		text.WriteString(roff(usage) + "\n")
	}
	return text.String()
}

// roff escapes one line, so that what is pasted from the page is what --help shows.
func roff(line string) string {
	line = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`).
		Replace(line)
	if line == "" || line[0] == '.' {
		return `\&` + line
	}
	return line
}
