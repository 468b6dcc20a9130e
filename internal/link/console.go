package link

// Console says what one app gets of podinit's own stdio and signals.
type Console struct {
	App  string
	Mode ConsoleMode
	// Files are further descriptors that the app inherits in a direct mode, under their numbers.
	Files []int
	// Foreground is for the command of `run FILE -- COMMAND`, which has stdout to itself.
	Foreground bool
}

// A ConsoleMode is one way to attach an app to podinit's own stdio and signals.
type ConsoleMode int

// The modes from WrappedPiped on are only for a pod without isolation.
const (
	// NoConsole attaches no app.
	NoConsole ConsoleMode = iota
	// Piped, for `run -i`, copies podinit's stdin to the app.
	Piped
	// Terminal, for `run -t`, gives the app a pty of its own.
	Terminal
	// Interactive, for `run -it`, also copies podinit's stdin to that pty.
	Interactive

	// WrappedPiped is Piped for `run --log-format FORMAT -- COMMAND`.
	WrappedPiped
	// WrappedTerminal is Interactive for `run -t -- COMMAND`.
	WrappedTerminal
	// WrappedDirect, for `run -- COMMAND`, puts the command in podinit's place, in job control too.
	WrappedDirect

	// Supervised is for a container's own command, which podinit-oci runs beside further apps.
	// TERM, INT and the app's stop signal stop the pod, and the app gets every other signal.
	Supervised
	// SupervisedAnySignal is Supervised where the container's stop signal is not known. Any
	// signal from outside the container stops the pod, and replaces the app's stop signal.
	SupervisedAnySignal
)

// ReadsStdin reports whether podinit reads its stdin, and copies it to the app.
func (m ConsoleMode) ReadsStdin() bool {
	return m == Piped || m == Interactive || m == WrappedPiped || m == WrappedTerminal
}

// HasTerminal reports whether the app gets a pty of its own.
func (m ConsoleMode) HasTerminal() bool {
	return m == Terminal || m == Interactive || m == WrappedTerminal
}

// Wrapped reports whether the app is all of the pod. It then gets TERM and INT as it does
// any other signal, and podinit says little.
func (m ConsoleMode) Wrapped() bool {
	return m == WrappedPiped || m == WrappedTerminal || m == WrappedDirect
}

// Direct reports whether the app inherits podinit's own stdin and terminal, and its output is left as it is.
func (m ConsoleMode) Direct() bool {
	return m == WrappedDirect || m == Supervised || m == SupervisedAnySignal
}
