package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"

	"golang.org/x/oauth2/clientcredentials"

	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/delivery/target/auth"
	"github.com/reprise-mq/reprise/internal/tlsfiles"
)

// HTTPAuth says how requests to an HTTP target prove their sender. One field is set.
type HTTPAuth struct {
	OAuth2    *OAuth2 `yaml:"oauth2"`
	AWS       *AWS    `yaml:"aws"`
	TokenFile string  `yaml:"token_file"`
}

// Validate reports a section that names no way, or several.
func (a *HTTPAuth) Validate() error {
	if count(a.OAuth2 != nil, a.AWS != nil, a.TokenFile != "") != 1 {
		return errors.New("give one of oauth2: {token_url: U, client_id: I, client_secret: S}, aws: {region: R} or token_file: F")
	}
	return nil
}

// OAuth2 is the client credentials grant.
type OAuth2 struct {
	TokenURL     string   `yaml:"token_url"`
	ClientID     string   `yaml:"client_id"`
	ClientSecret string   `yaml:"client_secret"`
	Scopes       []string `yaml:"scopes"`
	// Params are further fields of the request for a token, such as audience.
	Params map[string]string `yaml:"params"`
	TLS    *tlsfiles.Files   `yaml:"tls"`
}

// Validate reports the first setting that cannot work.
func (o *OAuth2) Validate() error {
	if u, err := url.Parse(o.TokenURL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return errors.New("token_url must start with http:// or https:// and name a host")
	}
	if o.ClientID == "" || o.ClientSecret == "" {
		return errors.New("give both client_id and client_secret")
	}
	return nil
}

// AWS is Signature Version 4.
type AWS struct {
	Region  string `yaml:"region"`
	Service string `yaml:"service"`
}

// Validate reports a missing region.
func (a *AWS) Validate() error {
	if a.Region == "" {
		return errors.New("give the function's region, such as eu-west-1")
	}
	return nil
}

// issuer reads no token and no key yet, so a file that is mounted later only holds the route until then.
func (h *HTTP) issuer() (target.Issuer, error) {
	switch a := h.Auth; {
	case a.OAuth2 != nil:
		return a.OAuth2.issuer()
	case a.AWS != nil:
		address, err := url.Parse(h.URL)
		if err != nil || address.Port() == map[string]string{"http": "80", "https": "443"}[address.Scheme] {
			return nil, errors.New("with aws, the url must not name its scheme's own port, which a signature leaves out")
		}
		return auth.AWS(address, a.AWS.Region, cmp.Or(a.AWS.Service, "lambda"), h.Headers), nil
	}
	return auth.TokenFile(h.Auth.TokenFile), nil
}

func (o *OAuth2) issuer() (target.Issuer, error) {
	grant := &clientcredentials.Config{TokenURL: o.TokenURL, ClientID: o.ClientID, ClientSecret: o.ClientSecret,
		Scopes: o.Scopes, EndpointParams: url.Values{}}
	for name, value := range o.Params {
		grant.EndpointParams.Set(name, value)
	}
	var secure *tls.Config
	if o.TLS != nil {
		var err error
		if secure, err = o.TLS.Load(); err != nil {
			return nil, fmt.Errorf("auth.oauth2: %w", err)
		}
	}
	return auth.OAuth2(grant, secure), nil
}
