package kafka

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/kube-vip-balancer/kube-vip-balancer/internal/companion/observe"
)

// The environment variables that hold SASL credentials.
const (
	UsernameVariable = "KAFKA_SASL_USERNAME"
	PasswordVariable = "KAFKA_SASL_PASSWORD"
)

// Connection says how to reach the brokers. Its files are read at every connection, so they can be renewed.
type Connection struct {
	Brokers []string
	// TLS is implied by any of the files.
	TLS                       bool
	CAFile, CertFile, KeyFile string
	Mechanism                 string
	Username, PasswordFile    string
	// AllowPlaintextCredentials permits the mechanism PLAIN without TLS.
	AllowPlaintextCredentials bool
}

func (c Connection) open() (*kgo.Client, error) {
	brokers, brokersErr := c.brokers()
	config, tlsErr := c.tlsConfig()
	mechanisms, saslErr := c.mechanisms()
	if err := errors.Join(brokersErr, tlsErr, saslErr); err != nil {
		return nil, err
	}
	return kgo.NewClient(
		kgo.SeedBrokers(brokers...), kgo.DialTLSConfig(config), kgo.SASL(mechanisms...),
		kgo.ClientID("kube-vip-balancer"),
		kgo.DisableClientMetrics(),
		// The sync tries again itself, and says why.
		kgo.RetryTimeout(2*time.Second),
		// kadm reads the cached metadata, which must not hide a topic that has been made or replaced.
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		// Without this a send ignores its deadline while the broker is down.
		kgo.AllowIdempotentProduceCancellation(),
	)
}

func (c Connection) brokers() ([]string, error) {
	brokers := strings.Fields(strings.Join(c.Brokers, " "))
	for i, broker := range brokers {
		// The text is not quoted, since it may hold a password.
		if strings.ContainsAny(broker, "/@;") {
			return nil, fmt.Errorf("--brokers: entry %d is not a host and port, such as kafka:9092. "+
				"Separate entries by commas, and use the --tls and --sasl flags", i+1)
		}
	}
	if len(brokers) == 0 {
		return nil, errors.New("--brokers is required, such as --brokers kafka:9092")
	}
	return brokers, nil
}

func (c Connection) usesTLS() bool { return c.TLS || c.CAFile+c.CertFile+c.KeyFile != "" }

func (c Connection) tlsConfig() (*tls.Config, error) {
	if !c.usesTLS() {
		return nil, nil
	}
	authority, caErr := observe.ReadSecret(c.CAFile, "")
	certificate, certErr := observe.ReadSecret(c.CertFile, "")
	key, keyErr := observe.ReadSecret(c.KeyFile, "")
	if err := errors.Join(caErr, certErr, keyErr); err != nil {
		return nil, fmt.Errorf("reading the TLS files: %w", err)
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(authority)) {
			return nil, fmt.Errorf("--tls-ca-file: %s holds no PEM certificate", c.CAFile)
		}
	}
	if c.CertFile+c.KeyFile != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(key))
		if err != nil {
			return nil, fmt.Errorf("--tls-cert-file and --tls-key-file must name a PEM certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

func (c Connection) mechanisms() ([]sasl.Mechanism, error) {
	user, userErr := observe.ReadSecret("", cmp.Or(c.Username, os.Getenv(UsernameVariable)))
	password, passwordErr := observe.ReadSecret(c.PasswordFile, os.Getenv(PasswordVariable))
	if err := errors.Join(userErr, passwordErr); err != nil {
		return nil, fmt.Errorf("reading the SASL credentials: %w", err)
	}
	name := strings.ToUpper(strings.TrimSpace(c.Mechanism))
	mechanism := map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: user, Pass: password}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: user, Pass: password}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: user, Pass: password}.AsSha512Mechanism(),
	}[name]
	switch {
	case name+user+password == "":
		return nil, nil
	case mechanism == nil:
		return nil, fmt.Errorf("--sasl-mechanism is %q, and must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512 to use credentials",
			c.Mechanism)
	case user == "":
		return nil, errors.New("SASL needs --sasl-username or " + UsernameVariable)
	case password == "":
		return nil, errors.New("SASL needs a password, in --sasl-password-file or " + PasswordVariable)
	case name == "PLAIN" && !c.usesTLS() && !c.AllowPlaintextCredentials:
		return nil, errors.New("--sasl-mechanism=PLAIN without TLS would send the password in the clear: " +
			"add --tls, use SCRAM, or accept that with --allow-plaintext-credentials")
	}
	return []sasl.Mechanism{mechanism}, nil
}
