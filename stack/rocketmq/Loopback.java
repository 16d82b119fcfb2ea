import java.io.InputStream;
import java.lang.invoke.MethodHandles;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/**
 * Runs the main class named by the first argument with its listeners confined to 127.0.0.1.
 *
 * <p>RocketMQ binds its replication port, and in 4.9 every port, with {@code new
 * InetSocketAddress(port)} and has no setting for the address. That constructor takes the one
 * wildcard address object that the JDK caches, so this class turns that object into loopback.
 */
public final class Loopback {
    private static final int LOOPBACK = 0x7f000001;

    public static void main(String[] args) throws Exception {
        Field holderField = InetAddress.class.getDeclaredField("holder");
        holderField.setAccessible(true);
        Object holder = holderField.get(new InetSocketAddress(0).getAddress());
        Field addressField = holder.getClass().getDeclaredField("address");
        addressField.setAccessible(true);
        addressField.setInt(holder, LOOPBACK);

        if (!new InetSocketAddress(0).getAddress().isLoopbackAddress()) {
            throw new IllegalStateException("this JDK cannot keep RocketMQ on loopback; use JDK 17");
        }
        confineDefaultBindAddress();
        Object mainArgs = Arrays.copyOfRange(args, 1, args.length);
        Class.forName(args[0]).getMethod("main", String[].class).invoke(null, mainArgs);
    }

    /**
     * The proxy's remoting port takes the text "0.0.0.0" from a class's default, with no setting either. So that
     * class is loaded with another text in its constant pool, where each text follows its length.
     */
    private static void confineDefaultBindAddress() throws Exception {
        String netty = "org.apache.rocketmq.remoting.netty.";
        String file = "/" + netty.replace('.', '/') + "NettyServerConfig.class";
        try (InputStream original = Loopback.class.getResourceAsStream(file)) {
            String bytes = new String(original.readAllBytes(), StandardCharsets.ISO_8859_1);
            String confined = bytes.replace("\0\7" + "0.0.0.0", "\0\11" + "127.0.0.1");
            if (confined.contains("0.0.0.0")) {
                throw new IllegalStateException("cannot keep this RocketMQ release on loopback");
            }
            MethodHandles.privateLookupIn(Class.forName(netty + "NettyClientConfig"), MethodHandles.lookup())
                .defineClass(confined.getBytes(StandardCharsets.ISO_8859_1));
        }
    }
}
