package commands

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"podinit/stage0/config"
)

// keptConfigVariable names a descriptor with a copy of the operator's file. Without
// root, podinit reads that file and then executes itself again, and a second read
// of a pipe would find it empty and so drop every rule.
const keptConfigVariable = "_PODINIT_CONFIG"

// loadConfigToKeep is loadConfig for a process that may yet execute itself again.
func loadConfigToKeep(c *cli.Context) (operatorConfig, error) {
	file, isFlag := c.Generic("config").(*configFile)
	if !isFlag || !c.IsSet("config") || os.Geteuid() == 0 {
		return loadConfig(c)
	}
	text, err := config.Read(file.name)
	if err != nil {
		return operatorConfig{}, err
	}
	fd, err := unix.MemfdCreate("config", 0)
	if err == nil {
		_, err = unix.Pwrite(fd, text, 0)
	}
	if err == nil {
		err = os.Setenv(keptConfigVariable, strconv.Itoa(fd))
	}
	if err != nil {
		return operatorConfig{}, fmt.Errorf("keep a copy of the operator's file: %w", err)
	}
	file.use(text)
	return loadConfig(c)
}

// takeKeptConfig has loadConfig use what loadConfigToKeep read, if it did.
func takeKeptConfig(c *cli.Context) error {
	file, isFlag := c.Generic("config").(*configFile)
	fd, err := strconv.Atoi(os.Getenv(keptConfigVariable))
	if !isFlag || err != nil {
		return nil
	}
	kept := os.NewFile(uintptr(fd), "the copy of the operator's file")
	text, err := io.ReadAll(kept)
	file.use(text)
	return errors.Join(err, kept.Close(), os.Unsetenv(keptConfigVariable))
}

// use has text stand for the file.
func (f *configFile) use(text []byte) {
	f.once.Do(func() { f.config, f.err = config.Parse(f.name, text) })
}
