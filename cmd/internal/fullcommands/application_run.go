package fullcommands

import (
	"errors"
	"podinit/application"
	"podinit/cmd/internal/commands"
)

func runInForeground(*commands.Session, *commands.ApplyRequest, *application.Request, *application.Plan) error {
	return errors.New("several workloads run only in the background; add -d")
}
