package settings

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tryst/tryst/rendezvous"
)

func TestUnsetAndEmptyGiveDefaults(t *testing.T) {
	want := Settings{Transports: []string{"shm", "rdma", "tcp"}, PeerTimeout: 30 * time.Second, Rank: -1, RDMA: RDMA{GID: -1, PartitionKey: -1}}
	for _, environ := range [][]string{nil, {"HOME=/", "TRYST_TRANSPORT=", "TRYST_RANK= ", "TRYST_OTHER="}} {
		if got, err := Load(environ); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("Load(%q) = %+v, %v", environ, got, err)
		}
	}
}

func TestValuesAsPeopleTypeThem(t *testing.T) {
	got, err := Load([]string{
		"TRYST_TRANSPORT= TCP , shm,tcp,", "TRYST_PROTOCOL=Sender_Get", "TRYST_PEER_TIMEOUT=1M 30s",
		"TRYST_CHECK= 1", "TRYST_RANK=007", "TRYST_SIZE= 8", "TRYST_ROOT=[::1]:7000", "TRYST_SECRET=a=B c\n",
		"TRYST_INTERFACES=eth0, 10.1.0.0/16,", "TRYST_RDMA_DEVICES=mlx5_0:2 mlx5_1,mlx5_0:2", "TRYST_RDMA_GID=0",
		"TRYST_RDMA_PKEY=0X80aB", "TRYST_RDMA_SERVICE_LEVEL=15", "TRYST_RDMA_TRAFFIC_CLASS=106", "TRYST_RDMA_STRICT_ORDERING=1",
		"TRYST_TRACE= /tmp/My Trace", "TRYST_PROFILE=a.profile", "TRYST_PORTS=7000 : 7100",
	})
	want := Settings{
		[]string{"tcp", "shm"}, rendezvous.SenderGet, 90 * time.Second, true, "/tmp/My Trace", "a.profile", 7, 8, "[::1]:7000", "a=B c",
		[]string{"eth0", "10.1.0.0/16"}, PortRange{7000, 7100}, RDMA{[]PortName{{"mlx5_0", 2}, {"mlx5_1", 0}}, 0, 0x80ab, 15, 106, true},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestKubernetesServicesAreNoSettings(t *testing.T) {
	for _, service := range []string{"TRYST", "TRYST_DEMO", "TRYST_ROOT", "TRYST_TCP"} {
		for _, rest := range []string{
			"_SERVICE_HOST=192.0.2.1", "_SERVICE_PORT=80", "_SERVICE_PORT_HTTP_ALT=80", "_PORT=tcp://192.0.2.1:80", "_PORT=udp://[2001:db8::1]:53",
			"_PORT_80_TCP=tcp://192.0.2.1:80", "_PORT_80_TCP_PROTO=tcp", "_PORT_53_UDP_PORT=53", "_PORT_9_SCTP_ADDR=192.0.2.1",
		} {
			if _, err := Load([]string{service + rest}); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestOverridesReplaceTheEnvironment(t *testing.T) {
	got, err := Load([]string{"TRYST_PROTOCOL=wrong", "TRYST_SIZE=3"},
		Override{Protocol, "cooperative"}, Override{Protocol, "hybrid"}, Override{Size, ""})
	if err != nil || got.Protocol != rendezvous.Hybrid || got.Size != 3 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestErrorsSayWhatIsValid(t *testing.T) {
	for entries, want := range map[string]string{
		"TRYST_TRANSPORT=shm,ib":      "shm, rdma, tcp",
		"TRYST_TRANSPORT=,":           "shm, rdma, tcp",
		"TRYST_PROTOCOL=eager":        "auto, sender-get, sender-put, receiver-put, hybrid, cooperative",
		"TRYST_PEER_TIMEOUT=30":       "30s",
		"TRYST_PEER_TIMEOUT=0s":       "positive",
		"TRYST_CHECK=maybe":           "1 nor 0",
		"TRYST_RANK=-1":               "from 0",
		"TRYST_SIZE=0":                "from 1",
		"TRYST_RANK=2 TRYST_SIZE=2":   "0 to 1",
		"TRYST_ROOT=node0":            "host:port",
		"TRYST_ROOT=tcp://node0:1":    "host:port",
		"TRYST_ROOT=node0:0":          "1 to 65535",
		"TRYST_INTERFACES=10.1/16":    "10.1.0.0/16",
		"TRYST_PORTS=7100-7000":       "7000-7100",
		"TRYST_PORTS=0-10":            "7000-7100",
		"TRYST_PORTS=7000-":           "7000-7100",
		"TRYST_PORTS=1-65536":         "7000-7100",
		"TRYST_PORT=7000-7100":        "TRYST_PORTS",
		"TRYST_RDMA_SERVICE=1":        "TRYST_RDMA_SERVICE_LEVEL",
		"TRYST_INTERFACES=,":          "eth0",
		"TRYST_RDMA_DEVICES=a:0":      "DEVICE:PORT",
		"TRYST_RDMA_DEVICES=a:1:3":    "DEVICE:PORT",
		"TRYST_RDMA_DEVICES=:1":       "DEVICE:PORT",
		"TRYST_RDMA_GID=256":          "0 to 255",
		"TRYST_RDMA_PKEY=0x8000":      "0x8001",
		"TRYST_RDMA_PKEY=ffff":        "0xffff",
		"TRYST_RDMA_SERVICE_LEVEL=16": "0 to 15",
		"TRYST_RDMA_TRAFFIC_CLASS=-1": "0 to 255",
		"TRYST_SECERT=hunter2":        "TRYST_SECRET",
	} {
		_, err := Load(append(strings.Fields(entries), "TRYST_SECRET=hunter2"))
		name, _, _ := strings.Cut(entries, "=")
		if text := fmt.Sprint(err); !strings.Contains(text, want) || !strings.Contains(text, name) || strings.Contains(text, "hunter2") {
			t.Errorf("%s: got %v; want it to name %s and %q, and not the secret", entries, err, name, want)
		}
	}
}

func TestManualHasTheTable(t *testing.T) {
	manual, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	options := map[string]string{
		Transport: "WithTransport", Protocol: "WithProtocol", PeerTimeout: "WithPeerTimeout",
		Check: "WithCheck", Trace: "WithTrace", Profile: "WithProfile", Rank: "WithRank", Size: "WithSize", Root: "WithRoot", Secret: "WithSecret",
		Interfaces: "WithInterfaces", Ports: "WithPorts", RDMADevices: "WithRDMADevices", RDMAGID: "WithRDMAGID",
		RDMAPartitionKey: "WithRDMAPartitionKey", RDMAServiceLevel: "WithRDMAServiceLevel", RDMATrafficClass: "WithRDMATrafficClass",
		RDMAStrictOrder: "WithRDMAStrictOrdering",
	}
	var want strings.Builder
	want.WriteString("|---|\n")
	for _, s := range Table {
		value := "none"
		if s.Default != "" {
			value = "`" + s.Default + "`"
		}
		help := strings.ReplaceAll(s.Help, "`", "")
		fmt.Fprintf(&want, "| `%s` | `--%s` | `%s` | %s | %s%s. |\n", s.Name, s.Flag, options[s.Name], value, strings.ToUpper(help[:1]), help[1:])
	}
	if !strings.Contains(string(manual), want.String()+"\n") {
		t.Errorf("the table in docs/settings.md should read:\n%s", &want)
	}
}
