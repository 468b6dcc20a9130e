package controller

import "fmt"

// HeldImages maps the id of each image that a workload under root may still run to
// words for that workload. It reads only what is stored, so it needs no controller.
func HeldImages(root string) (map[string]string, error) {
	all, err := List(root)
	if err != nil {
		return nil, err
	}
	held := map[string]string{}
	for _, w := range all {
		if w.isOver() && (w.err != nil || !w.wasStopped()) {
			continue
		}
		if w.err != nil {
			return nil, fmt.Errorf("cannot tell which images workload %s needs: %w", w.Name, w.err)
		}
		for _, revision := range w.desired.Revisions {
			template, err := w.template(revision.Hash)
			if err != nil {
				return nil, fmt.Errorf("cannot tell which images workload %s needs: %w", w.Name, err)
			} else if template == nil {
				continue
			}
			for _, image := range template.Images {
				held[image.ID] = "workload " + w.Name
			}
		}
	}
	return held, nil
}
