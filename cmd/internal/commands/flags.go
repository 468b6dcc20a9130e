package commands

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"podinit/manifest"
	"podinit/stage0/config"
)

// The library spells a repeatable flag twice, which pushes every description off the screen.
func init() {
	describe := cli.FlagStringer
	cli.FlagStringer = func(flag cli.Flag) string {
		names, usage, _ := strings.Cut(describe(flag), "\t")
		names, _, repeatable := strings.Cut(names, " [ ")
		if repeatable {
			usage += " (may be repeated)"
		}
		return names + "\t" + usage
	}
}

func outputFlag() cli.Flag {
	return &cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "print `FORMAT`: text or json", Value: "text"}
}

func wantsJSON(c *cli.Context) (bool, error) {
	format, err := choice(c, "output", "text", "json")
	return format == "json", err
}

// choice returns a flag's value if it is one of the allowed.
func choice(c *cli.Context, flag string, allowed ...string) (string, error) {
	value := c.String(flag)
	if !slices.Contains(allowed, value) {
		return "", fmt.Errorf("--%s: %q is not one of %s", flag, value, strings.Join(allowed, ", "))
	}
	return value, nil
}

// manifestFlags are those that change a manifest as it is read.
func manifestFlags() []cli.Flag {
	return []cli.Flag{
		&cli.BoolFlag{
			Name:               "f",
			Usage:              "has no effect, so that -f FILE works as it does with kubectl",
			DisableDefaultText: true,
		},
		&cli.StringFlag{Name: "name", Usage: "call the pod `NAME`"},
		&cli.StringFlag{Name: "workload", Usage: "of several Kubernetes workloads, take `KIND/NAME`"},
		&cli.BoolFlag{
			Name:               "lenient",
			Usage:              "only warn of unknown and unsupported Kubernetes, appc and OCI fields, unless they isolate",
			DisableDefaultText: true,
		},
		&cli.StringSliceFlag{
			Name:      "env",
			Aliases:   []string{"e"},
			Usage:     "set `KEY=VALUE` in every app",
			KeepSpace: true,
		},
		&cli.StringFlag{
			Name:    "net",
			Aliases: []string{"network"},
			Usage:   "`NETWORK`: " + config.NetworkChoices,
			Value:   autoNetwork,
		},
		&cli.StringFlag{Name: "exit-policy", Usage: "`POLICY`: untilAll, onAny or onAnyFailure"},
		&cli.StringFlag{Name: "max-restarts", Usage: "allow `N` restarts of all apps together"},
		&cli.StringFlag{Name: "max-backoff", Usage: "never wait more than `DURATION` to restart"},
		&cli.StringFlag{Name: "grace", Usage: "give a stop `DURATION` before SIGKILL"},
		&cli.StringFlag{Name: "timeout", Usage: "stop the pod after `DURATION`, with exit code 124"},
		&cli.BoolFlag{Name: "hold", Usage: "keep a failed pod up until it is told to stop", DisableDefaultText: true},
	}
}

// manifestOptions reads manifestFlags, and reports all that is wrong with them.
func manifestOptions(c *cli.Context) (manifest.Options, error) {
	opts := manifest.Options{
		Hold:     c.Bool("hold"),
		Workload: c.String("workload"),
		Lenient:  c.Bool("lenient"),
		Machine:  thisMachine(),
	}
	var faults []error
	read := func(flag string, parse func(text string) error) {
		if !c.IsSet(flag) {
			return
		}
		if err := parse(c.String(flag)); err != nil {
			faults = append(faults, fmt.Errorf("--%s: %w", flag, err))
		}
	}
	read("name", func(text string) error {
		opts.Name = text
		if !manifest.IsName(text) {
			return fmt.Errorf("%q is not a name; use up to 63 lower-case letters, digits and inner hyphens", text)
		}
		return nil
	})
	var netErr error
	opts.HostNetwork, netErr = hostNetworkOverride(c)
	faults = append(faults, netErr)
	read("exit-policy", func(text string) (err error) {
		opts.ExitPolicy, err = manifest.ParseExitPolicy(text)
		return err
	})
	read("max-restarts", func(text string) error {
		count, err := strconv.ParseUint(text, 10, 31)
		opts.MaxRestarts = new(int(count))
		if err != nil {
			return fmt.Errorf("%q is not a count; write 0 or more", text)
		}
		return nil
	})
	read("max-backoff", func(text string) (err error) {
		opts.MaxBackoff, err = parseDuration(text)
		return err
	})
	read("grace", func(text string) (err error) {
		opts.Grace, err = parseDuration(text)
		return err
	})
	read("timeout", func(text string) (err error) {
		if opts.Timeout, err = parseDuration(text); err == nil && *opts.Timeout == 0 {
			return errors.New("must be more than 0; leave it out for no deadline")
		}
		return err
	})
	for _, pair := range c.StringSlice("env") {
		name, value, found := strings.Cut(pair, "=")
		if !found || name == "" {
			faults = append(faults, fmt.Errorf("--env: %q is not KEY=VALUE", pair))
		}
		opts.Env = append(opts.Env, manifest.EnvVar{Name: name, Value: manifest.Literal(value)})
	}
	return opts, errors.Join(faults...)
}

const longestDuration = 1e9 * time.Second

// parseDuration reads 1m30s or 250ms, and a bare number as seconds.
func parseDuration(text string) (*manifest.Seconds, error) {
	d, err := time.ParseDuration(text)
	if err != nil && strings.Trim(text, "0123456789.") == "" {
		d, err = time.ParseDuration(text + "s")
	}
	if err != nil || d < 0 || d > longestDuration {
		return nil, fmt.Errorf("%q is not a duration; write one such as 30, 1.5s, 250ms or 2m", text)
	}
	return new(manifest.Seconds(d.Seconds())), nil
}
