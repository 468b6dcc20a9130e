package fullcommands

import (
	"podinit/cmd/internal/commands"
	"podinit/image"
	"podinit/image/fetch"
)

// TagImage gives a stored image another name.
func (Commands) TagImage(s *commands.Session, store *image.Store, source, name string) error {
	added, err := fetch.Tag(store, source, name)
	if err != nil {
		return err
	}
	return s.Write(added, image.ShortID(added.ID)+" "+added.Names[0]+"\n")
}
