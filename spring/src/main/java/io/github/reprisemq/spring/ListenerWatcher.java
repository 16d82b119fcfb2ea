package io.github.reprisemq.spring;

import org.aopalliance.intercept.MethodInterceptor;
import org.aopalliance.intercept.MethodInvocation;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.support.DefaultRocketMQListenerContainer;
import org.springframework.aop.framework.ProxyFactory;
import org.springframework.aop.support.NameMatchMethodPointcutAdvisor;
import org.springframework.beans.factory.config.BeanPostProcessor;

/**
 * Wraps each listener's container, which calls its own {@code handleMessage} through its bean. That method sees the
 * broker's message, and a payload that cannot be converted as well as what the listener throws.
 */
final class ListenerWatcher implements BeanPostProcessor, AutoCloseable {
    private static final Log LOG = LogFactory.getLog(ListenerWatcher.class);

    private final Reporter reporter;

    ListenerWatcher(Reporter reporter) {
        this.reporter = reporter;
    }

    @Override
    public Object postProcessAfterInitialization(Object bean, String name) {
        if (!(bean instanceof DefaultRocketMQListenerContainer container)) {
            return bean;
        }
        MethodInterceptor reporting = call -> proceed(container, call);
        NameMatchMethodPointcutAdvisor advisor = new NameMatchMethodPointcutAdvisor(reporting);
        advisor.setMappedName("handleMessage");
        ProxyFactory proxy = new ProxyFactory(container);
        proxy.setProxyTargetClass(true);
        proxy.addAdvisor(advisor);
        return proxy.getProxy();
    }

    private Object proceed(DefaultRocketMQListenerContainer container, MethodInvocation call) throws Throwable {
        try {
            return call.proceed();
        } catch (Throwable failure) {
            try {
                // Unlike the container's, the consumer's group has its namespace.
                String group = container.getConsumer().getConsumerGroup();
                reporter.offer(Report.of(group, (MessageExt) call.getArguments()[0], failure));
            } catch (RuntimeException ours) {
                LOG.warn("Could not describe a listener's failure for Reprise", ours);
            }
            throw failure;
        }
    }

    @Override
    public void close() {
        reporter.close();
    }
}
