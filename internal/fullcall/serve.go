package fullcall

import (
	"encoding/json"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Name returns the name of the call that this process was started for, or "".
func Name() string { return os.Getenv(nameVariable) }

// Serve answers the call that this process was started for. It fails only if the caller has gone.
func Serve[Request, Reply any](handle func(Request) (Reply, error)) error {
	// The programs that a handler starts must get none of this.
	_ = os.Unsetenv(nameVariable)
	unix.CloseOnExec(socketDescriptor)
	socket := os.NewFile(socketDescriptor, "call")
	defer func() { _ = socket.Close() }()

	var request Request
	if err := json.NewDecoder(socket).Decode(&request); err != nil {
		return err
	}
	var r response
	reply, err := handle(request)
	if err == nil {
		r.Reply, err = json.Marshal(reply)
	}
	if err != nil {
		r.Message = err.Error()
		r.Sentinel, _ = errors.AsType[Sentinel](err)
	}
	return json.NewEncoder(socket).Encode(r)
}

// File returns the call's File. A handler calls it once, and only if its request says that there is one.
func File() *os.File {
	unix.CloseOnExec(fileDescriptor)
	return os.NewFile(fileDescriptor, "the caller's file")
}
