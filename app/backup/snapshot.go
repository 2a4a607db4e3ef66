package backup

import (
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const bufferSize = 256 << 10

// snapshot is the folder of all that one backup writes anew: everything but objects.
type snapshot string

// part is a file of a snapshot. One whose name ends in .gz is compressed, and is
// measured as it lies on the disk.
type part struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

func (s snapshot) path(name string) string { return filepath.Join(string(s), filepath.Base(name)) }

func (s snapshot) writeLine(name, value string) (part, error) {
	return s.write(name, func(to io.Writer) error {
		_, err := fmt.Fprintln(to, value)
		return err
	})
}

func (s snapshot) writeCompressed(name string, fill func(io.Writer) error) (part, error) {
	return s.write(name+".gz", func(to io.Writer) error {
		compressor, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // Only a wrong level fails.
		return errors.Join(fill(compressor), compressor.Close())
	})
}

func (s snapshot) write(name string, fill func(io.Writer) error) (part, error) {
	file, err := os.OpenFile(s.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return part{}, err
	}
	defer file.Close()
	hash := sha256.New()
	buffer := bufio.NewWriterSize(io.MultiWriter(file, hash), bufferSize)
	if err := fill(buffer); err != nil {
		return part{}, err
	}
	if err := buffer.Flush(); err != nil {
		return part{}, err
	}
	if err := file.Sync(); err != nil {
		return part{}, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	return part{Name: name, Size: size, SHA256: hex.EncodeToString(hash.Sum(nil))}, errors.Join(err, file.Close())
}

func (s snapshot) check(p part) error {
	file, err := os.Open(s.path(p.Name))
	if err != nil {
		return fmt.Errorf("the backup is damaged: %w", err)
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != p.SHA256 {
		return fmt.Errorf("the backup is damaged: %s is cut short or altered", file.Name())
	}
	return nil
}

func (s snapshot) readCompressed(p part, use func(io.Reader) error) error {
	file, err := os.Open(s.path(p.Name))
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := gzip.NewReader(file)
	if err != nil {
		return fmt.Errorf("read %s: %w", file.Name(), err)
	}
	return use(content)
}
