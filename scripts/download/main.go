// Command download saves a program from a URL, if it matches the sum at URL.sha256. It is in Go so
// that a fresh machine needs no curl.
package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: download URL FILE")
	}
	if err := download(os.Args[1], os.Args[2]); err != nil {
		log.Fatalf("%v; install micromamba, mamba or conda yourself, and try again", err)
	}
}

func download(url, file string) error {
	program, err := get(url)
	if err != nil {
		return err
	}
	published, err := get(url + ".sha256")
	if err != nil {
		return err
	}
	if sum := fmt.Sprintf("%x", sha256.Sum256(program)); !strings.HasPrefix(string(published), sum) {
		return fmt.Errorf("%s has the SHA-256 sum %s, which is not the one published beside it", url, sum)
	}
	return os.WriteFile(file, program, 0o755)
}

func get(url string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = res.Body.Close() }()
	if res.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, res.Status)
	}
	return io.ReadAll(res.Body)
}
