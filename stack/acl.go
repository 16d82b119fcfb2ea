package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// credentials are an ACL account's, as a flag.
type credentials struct{ accessKey, secretKey string }

var (
	// RocketMQ 4.9 refuses keys of six characters or fewer.
	credentialsPattern = regexp.MustCompile(`^([\w.+/=-]{7,}):([\w.+/=-]{7,})$`)
	grantPattern       = regexp.MustCompile(`^((?:Topic|Group):[\w%|*-]+)=((?:Sub|Pub|Get)(?:,(?:Sub|Pub|Get))*)$`)
)

func (c *credentials) isSet() bool    { return c.accessKey != "" }
func (c *credentials) String() string { return c.accessKey }

func (c *credentials) Set(value string) error {
	keys := credentialsPattern.FindStringSubmatch(value)
	if keys == nil {
		return errors.New("it takes ACCESS_KEY:SECRET_KEY, each 7 or more letters, digits or any of _.+/=-")
	}
	c.accessKey, c.secretKey = keys[1], keys[2]
	return nil
}

// grant is an entry of an ACL 2.0 policy.
type grant struct {
	Resource string   `json:"resource"`
	Actions  []string `json:"actions"`
	Decision string   `json:"decision"`
}

func (o *options) addGrant(value string) error {
	parts := grantPattern.FindStringSubmatch(value)
	if parts == nil {
		return errors.New("write it as Topic:NAME or Group:NAME, then = and any of Sub,Pub,Get")
	}
	o.grants = append(o.grants, grant{parts[1], strings.Split(parts[2], ","), "Allow"})
	return nil
}

// addACL makes the broker require credentials, and admit the administrator.
func addACL(conf map[string]string, opts options) {
	// mqadmin signs its requests with this file.
	conf["tools.yml"] = fmt.Sprintf("accessKey: %q\nsecretKey: %q\n", opts.admin.accessKey, opts.admin.secretKey)
	if opts.rocketMQ == rocketMQ49 {
		conf["broker.conf"] += "aclEnable=true\n"
		conf["plain_acl.yml"] = fmt.Sprintf("accounts:\n  - {accessKey: %q, secretKey: %q, admin: true}\n",
			opts.admin.accessKey, opts.admin.secretKey)
		return
	}
	conf["broker.conf"] += fmt.Sprintf(`authenticationEnabled=true
authenticationMetadataProvider=org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider
authorizationEnabled=true
authorizationMetadataProvider=org.apache.rocketmq.auth.authorization.provider.LocalAuthorizationMetadataProvider
initAuthenticationUser={"username":%[1]q,"password":%[2]q}
innerClientAuthenticationCredentials={"accessKey":%[1]q,"secretKey":%[2]q}
`, opts.admin.accessKey, opts.admin.secretKey)
}

// addAccount gives a running broker the ordinary account and its rights, unless it has them.
func addAccount(ctx context.Context, admin remoting, broker string, opts options) error {
	name := opts.account.accessKey
	entries, err := json.Marshal(opts.grants)
	if err != nil {
		return err
	}
	for _, r := range []request{
		{createUserRequest, map[string]string{"username": name},
			fmt.Sprintf(`{"username":%q,"password":%q,"userType":"Normal"}`, name, opts.account.secretKey)},
		{createACLRequest, map[string]string{"subject": "User:" + name},
			fmt.Sprintf(`{"subject":"User:%s","policies":[{"policyType":"Custom","entries":%s}]}`, name, entries)},
	} {
		reply, err := admin.ask(ctx, broker, r)
		if err != nil {
			return err
		}
		if !strings.Contains(reply, `"code":0,`) && !strings.Contains(reply, "is existed") {
			return fmt.Errorf("the broker refused the account %s: %q", name, reply)
		}
	}
	return nil
}
