package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/warrenmq/warren/cmd/internal/client"
	"github.com/warrenmq/warren/cmd/internal/display"
	"github.com/warrenmq/warren/cmd/internal/node"
)

const guest = "guest"

// login is the flags that say who calls a broker. They stand behind a prefix.
type login struct {
	User     string `placeholder:"NAME" help:"The user to log in as. The default is guest."`
	PassFile string `placeholder:"FILE" predictor:"file" help:"That user's password. Without it, any user but guest is asked at the terminal."`
	CAFile   string `name:"ca-file" placeholder:"FILE" predictor:"file" help:"The authorities to trust for TLS, in PEM, in place of the system's."`
}

// connect returns a client of the API at address, which came from the named flag.
func (l login) connect(ctx context.Context, prefix, flag, address string) (*client.Client, error) {
	api, inURL, err := client.ParseURL(address, "http")
	if err != nil {
		return nil, usageError{fmt.Errorf("--%s is the address of a management API: %w", flag, err)}
	}
	config := client.Config{API: api, User: cmp.Or(l.User, inURL.Username(), guest), Notify: display.Note}
	if config.Password, err = node.ReadSecret(prefix+"pass-file", l.PassFile); err != nil {
		return nil, err
	}
	passwordInURL, _ := inURL.Password()
	if config.Password = cmp.Or(config.Password, passwordInURL); config.Password == "" && config.User == guest {
		config.Password = guest
	} else if config.Password == "" {
		if config.Password, err = askPassword(ctx, fmt.Sprintf("Password of %s at %s", config.User, api.Host), prefix+"pass-file"); err != nil {
			return nil, err
		}
	}
	authorities, err := node.ReadSecret(prefix+"ca-file", l.CAFile)
	if err != nil {
		return nil, err
	}
	if authorities != "" {
		config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		if !config.TLS.RootCAs.AppendCertsFromPEM([]byte(authorities)) {
			return nil, fmt.Errorf("--%sca-file: %s holds no PEM certificate", prefix, l.CAFile)
		}
	}
	return client.New(config), nil
}

// askPassword reads a password without showing it. Scripts have the named flag instead.
func askPassword(ctx context.Context, prompt, flag string) (string, error) {
	terminal := int(os.Stdin.Fd())
	state, err := term.GetState(terminal)
	if err != nil {
		return "", usageError{fmt.Errorf("there is no terminal to ask for a password at: give --%s", flag)}
	}
	fmt.Fprint(os.Stderr, display.Text(prompt), ": ")
	defer fmt.Fprintln(os.Stderr)
	defer func() { _ = term.Restore(terminal, state) }() // An interrupt would leave the echo off.
	password, err := interruptibly(ctx, func() ([]byte, error) { return term.ReadPassword(terminal) })
	return string(password), err
}

// interruptibly gives up on a read of standard input when ctx ends. The process must then exit.
func interruptibly(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// useAMQP makes a client use the address from the named flag, if there is one.
func useAMQP(c *client.Client, flag, address string) (err error) {
	if address == "" {
		return nil
	}
	if c.AMQP, _, err = client.ParseURL(address, "amqp"); err != nil {
		return usageError{fmt.Errorf("--%s: %w", flag, err)}
	}
	return nil
}

// apiFlags is embedded in each command, or group of them, that calls the management API.
type apiFlags struct {
	URL   string `name:"api-url" default:"http://127.0.0.1:15672" help:"The management API of any running node."`
	Login login  `embed:"" prefix:"api-"`
	JSON  bool   `help:"Print JSON instead of tables."`
}

// ProvideSession is called by kong, for the Run methods.
func (f *apiFlags) ProvideSession(ctx context.Context) (*session, error) {
	c, err := f.Login.connect(ctx, "api-", "api-url", f.URL)
	return &session{Client: c, json: f.JSON}, err
}

// vhostFlags is apiFlags for what lives inside a vhost.
type vhostFlags struct {
	apiFlags
	Vhost string `short:"V" help:"The vhost. By default, lists and definitions cover all, and the rest means /."`
}

// ProvideSession is called by kong, for the Run methods.
func (f *vhostFlags) ProvideSession(ctx context.Context) (*session, error) {
	s, err := f.apiFlags.ProvideSession(ctx)
	s.chosenVhost = f.Vhost
	return s, err
}

// session is a client, and what the user chose for all commands.
type session struct {
	*client.Client
	json        bool
	chosenVhost string
}

func (s *session) vhost() string { return cmp.Or(s.chosenVhost, "/") }

// path returns the path of an object within the vhost.
func (s *session) path(kind string, names ...string) string {
	return client.Path(append([]string{kind, s.vhost()}, names...)...)
}

// scope returns the path of all objects of a kind, or of those in the chosen vhost.
func (s *session) scope(kind string) string {
	return strings.TrimSuffix(client.Path(kind, s.chosenVhost), "/")
}

// list prints the objects at a path: the columns for people, or everything for scripts.
func (s *session) list(ctx context.Context, path string, columns ...string) error {
	objects, err := client.Get[[]json.RawMessage](ctx, s.Client, path)
	if err != nil {
		return err
	}
	return printList(s, objects, columns...)
}

func printList[T any](s *session, objects []T, columns ...string) error {
	if s.json {
		return printJSON(objects)
	}
	return display.Table(os.Stdout, objects, columns...)
}

func printJSON[T any](value T) error { return display.JSON(os.Stdout, value, "  ") }

// pairs is a repeated KEY=VALUE flag.
type pairs map[string]string

// object reads each value as JSON if it is that, and as text otherwise.
func (p pairs) object() client.Object {
	object := client.Object{}
	for key, value := range p {
		if object[key] = value; json.Valid([]byte(value)) {
			object[key] = json.RawMessage(value)
		}
	}
	return object
}

type argumentFlags struct {
	Arguments pairs `name:"arg" mapsep:"none" placeholder:"KEY=VALUE" help:"An argument; may be repeated. A value is JSON, or else text."`
}
