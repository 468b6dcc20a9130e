package image

import "cmp"

// Tag gives an image another name, which must be a valid full one, and returns the image's id.
func (s *Store) Tag(nameOrID, name string) (id string, err error) {
	if exists, err := s.checkFormat(); !exists {
		return "", cmp.Or(err, ErrNotFound)
	}
	err = s.locked(func() error {
		source, err := s.identify(nameOrID)
		if err != nil {
			return err
		}
		id = source.ID
		return s.setNames(id, []Alias{{Name: name}})
	})
	return id, err
}

// Names lists the names that images were given, as far as they can be read.
func (s *Store) Names() (names []string) {
	aliases, _ := s.aliases()
	for _, alias := range aliases {
		if !alias.Implied {
			names = append(names, alias.Name)
		}
	}
	return names
}
