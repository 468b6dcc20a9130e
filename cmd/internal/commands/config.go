package commands

import (
	"errors"
	"sync"

	"github.com/urfave/cli/v2"

	"podinit/stage0/config"
)

// operatorConfig is what the operator's file says.
type operatorConfig = config.Config

func configFlag() cli.Flag {
	return &cli.GenericFlag{
		Name:        "config",
		Value:       &configFile{},
		Usage:       "read the operator's settings from `FILE`",
		DefaultText: config.DefaultFile + ", if it exists",
	}
}

// A configFile is the value of --config. It keeps what the file said, because a
// second read of a pipe would find it empty and so drop every rule.
type configFile struct {
	name   string
	once   sync.Once
	config operatorConfig
	err    error
}

func (f *configFile) String() string { return f.name }

func (f *configFile) Set(name string) error {
	f.name = name
	return nil
}

// loadConfig returns the operator's settings. A command reads the file once, however often it asks.
func loadConfig(c *cli.Context) (operatorConfig, error) {
	file, isFlag := c.Generic("config").(*configFile)
	if !isFlag {
		return readConfig(c)
	}
	file.once.Do(func() { file.config, file.err = readConfig(c) })
	return file.config, file.err
}

func readConfig(c *cli.Context) (operatorConfig, error) {
	if c.IsSet("config") && c.String("config") == "" {
		return operatorConfig{}, errors.New("--config needs the name of a file")
	}
	return config.Load(c.String("config"))
}
