// Command manual writes podinit(1) from the table of commands. It is no part of podinit itself.
//
//	manual VERSION DATE >podinit.1
//
// The page's commands are the same Markdown as docs/reference/flags.md, which this package's test keeps current.
package main

import (
	"fmt"
	"os"

	"github.com/cpuguy83/go-md2man/v2/md2man"

	"podinit/cmd/internal/commands"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: manual VERSION DATE")
		os.Exit(2)
	}
	page := md2man.Render([]byte(manPage(commands.Table(), os.Args[1], os.Args[2])))
	if _, err := os.Stdout.Write(page); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}
