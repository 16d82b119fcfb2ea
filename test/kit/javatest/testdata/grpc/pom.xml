<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>reprise</groupId>
    <artifactId>fixtures</artifactId>
    <version>1</version>
    <relativePath>../..</relativePath>
  </parent>
  <artifactId>grpc-consumer</artifactId>

  <dependencies>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>rocketmq-client-java</artifactId>
      <version>5.0.8</version>
    </dependency>
  </dependencies>
</project>
