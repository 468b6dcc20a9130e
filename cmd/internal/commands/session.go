package commands

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"podinit/cmd/internal/cmdline"
	"podinit/internal/report"
	"podinit/manifest"
	"podinit/policy"
	"podinit/stage0"
	"podinit/stage0/config"
)

// A Session is one run of the command line: its streams, and what the flags that most commands share have said.
type Session struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Report writes podinit's own messages to Stderr.
	Report *report.Reporter
	// Namespace is the value of --namespace, or empty.
	Namespace string

	program Program
	carried carried
	// host has no Address unless --host is given.
	host HostRequest
	// insteadOfRun, if set, takes the request of a `run`, which is then not carried out.
	insteadOfRun func(*RunRequest) error
	// reporting is how Report was made.
	reporting report.Options

	// These are the values of --root, --config and --output. The first two are nil unless given.
	rootFlag, configFlag *string
	output               string

	// These are found once, when they are first asked for.
	root        *stage0.Root
	operator    *config.Config
	operatorErr error
}

// An ExitCode is an error that ends podinit with that code and no further message.
type ExitCode int

func (c ExitCode) Error() string { return "exit " + strconv.Itoa(int(c)) }

// Run carries out the words that follow the program's name, and returns the exit code.
func Run(program Program, words []string, stdin io.Reader, stdout, stderr io.Writer) int {
	if program.Workloads == nil {
		program.Workloads = noWorkloads{}
	}
	s := &Session{Stdin: stdin, Stdout: stdout, Stderr: stderr, program: program}
	s.reportAs(report.Options{})
	err := s.takeCarried()
	if err == nil {
		err = s.resolve(s.dispatch(words))
	}
	if err == nil {
		return 0
	}
	if code, is := errors.AsType[ExitCode](err); is {
		return int(code)
	}
	if problems, is := errors.AsType[manifest.Problems](err); is {
		s.Report.Print(report.Error, problems.Error())
	} else {
		s.Report.Error(err)
	}
	return policy.CodeInternal
}

func (s *Session) dispatch(words []string) error {
	call, err := cmdline.Parse(s.table(), words)
	if err != nil {
		return err
	}
	if call.WantsHelp() {
		return call.WriteHelp(s.Stdout)
	}
	if s.host.Address != nil && len(call.Command.Subcommands) == 0 && call.Command.Name != "help" {
		return s.onHost(call)
	}
	return call.Run()
}

func (s *Session) reportAs(options report.Options) {
	s.reporting = options
	s.Report = report.New(s.Stderr, options)
}

// ShowsProgress reports whether Stderr is for a person who has not asked for quiet.
func (s *Session) ShowsProgress() bool {
	return s.reporting.Format == report.Text && s.Report.Enabled(report.Info)
}

// Root returns the state root in which to look for pods and workloads.
func (s *Session) Root() stage0.Root {
	if s.root == nil {
		s.root = new(stage0.FindRoot(s.rootFlag))
	}
	return *s.root
}

// chooseRoot sets Root for a command that makes things, and so has no use for a container's fallback root.
func (s *Session) chooseRoot() error {
	s.root = new(stage0.ChooseRoot(s.rootFlag))
	return s.root.Check()
}

// ConfigFile returns the value of --config, or "".
func (s *Session) ConfigFile() string {
	if s.configFlag == nil {
		return ""
	}
	return *s.configFlag
}

// Operator returns the operator's settings. The file is read once, however often a command asks and even if podinit
// is executed again, because a second read of a pipe would find it empty and so drop every rule.
func (s *Session) Operator() (config.Config, error) {
	if s.operator == nil {
		operator, err := s.readOperator()
		s.operator, s.operatorErr = &operator, err
	}
	return *s.operator, s.operatorErr
}

func (s *Session) readOperator() (_ config.Config, err error) {
	switch {
	case s.configFlag == nil:
		return config.Load("")
	case *s.configFlag == "":
		return config.Config{}, errors.New("--config needs the name of a file")
	case s.carried.Operator == nil:
		if s.carried.Operator, err = config.Read(*s.configFlag); err != nil {
			return config.Config{}, err
		}
	}
	return config.Parse(*s.configFlag, s.carried.Operator)
}

// WantsJSON reports whether --output is json.
func (s *Session) WantsJSON() bool { return s.output == "json" }

// WriteJSON writes a value to Stdout, indented.
func (s *Session) WriteJSON(value any) error {
	encoder := json.NewEncoder(s.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// Write writes a command's answer to Stdout: value if --output is json, and otherwise text.
func (s *Session) Write(value any, text string) error {
	if s.WantsJSON() {
		return s.WriteJSON(value)
	}
	_, err := io.WriteString(s.Stdout, text)
	return err
}
