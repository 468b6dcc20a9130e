package fullcommands

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"podinit/cmd/internal/view"
	"podinit/vm/delivery"
	"podinit/vm/initramfs"
	"podinit/vm/remote"
)

// apply checks the manifests on this host, and sends the machine what it lacks of them, their files and their images.
func (m machine) apply() error {
	s, r := m.s, m.Apply
	if r.Prune && slices.ContainsFunc(r.Manifest.Files, isPipe) {
		return errors.New("--prune: podinit cannot tell what an earlier apply of a pipe made; save it to a file")
	}
	manifests, images, err := readToPack(s, r)
	if err != nil {
		return err
	}
	client, err := m.dial()
	if err != nil {
		return err
	}
	defer client.Close()
	input, toMachine := io.Pipe()
	fromMachine, output := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- exitOf(client.Run(newRequest(delivery.ApplyCommand), input, output, s.Stderr))
		_ = output.CloseWithError(remote.ErrCutOff)
		_ = input.CloseWithError(remote.ErrCutOff)
	}()
	answers := bufio.NewReader(fromMachine)
	err = m.deliver(toMachine, answers, initramfs.ParcelRequest{
		Manifests: manifests,
		Images:    images,
		IsStored:  func(name string) bool { return isStored(s, name) },
		Warn:      s.Report.Warn,
	})
	if err == nil {
		_, err = io.Copy(s.Stdout, answers)
	}
	if errors.Is(err, remote.ErrCutOff) {
		return <-ended
	}
	return err
}

// deliver is the host's side of the conversation that package delivery describes.
func (m machine) deliver(to io.Writer, from *bufio.Reader, r initramfs.ParcelRequest) error {
	r.Machine = &delivery.Inventory{}
	if err := delivery.ReadLine(from, r.Machine); err != nil {
		return err
	}
	parcel, err := initramfs.NewParcel(r)
	if err != nil {
		return err
	}
	defer parcel.Close()
	offer := parcel.Offer
	offer.DryRun = m.Apply.DryRun
	offer.Flags = append(offer.Flags, m.flags("env", "env-file", "profile", "image", "build")...)
	if err := json.NewEncoder(to).Encode(offer); err != nil {
		return err
	}
	var wants delivery.Wants
	if err := delivery.ReadLine(from, &wants); err != nil {
		return err
	}
	out := bufio.NewWriterSize(to, 64<<10)
	for _, name := range wants.Files {
		if err := parcel.WriteFile(out, name); err != nil {
			return err
		}
	}
	for _, reference := range wants.Images {
		if err := m.sendImage(out, parcel, reference); err != nil {
			return err
		}
	}
	return out.Flush()
}

func (m machine) sendImage(to io.Writer, parcel *initramfs.Parcel, reference string) error {
	archive, err := parcel.Archive(reference)
	if err != nil {
		return err
	}
	info, err := archive.Stat()
	if err == nil {
		m.s.Report.Infof("sending the image %s, of %s", reference, view.Bytes(info.Size()))
		_, _ = fmt.Fprintln(to, info.Size())
		_, err = io.Copy(to, archive)
	}
	return cmp.Or(err, archive.Close())
}
