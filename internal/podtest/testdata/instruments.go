// podtest.Instrumented adds this file to a build of podinit.
package stage1

import (
	"fmt"
	"os"
	"runtime"
	"strings"

	"podinit/internal/report"
)

var absent *int

// Log hides the embedded reporter's, and so acts on the event loop as that tells of an app's exit.
func (r *reporter) Log(level report.Level, message string) {
	switch app, _, _ := strings.Cut(message, " exited "); app {
	case "panic":
		panic("injected")
	case "nil-pointer":
		*absent = 1
	case "gauge":
		fmt.Fprintln(os.Stderr, "goroutines:", runtime.NumGoroutine())
	}
	r.Reporter.Log(level, message)
}
