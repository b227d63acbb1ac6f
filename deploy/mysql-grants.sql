-- All that unstale needs of MySQL. Replace the password, and shop with your database.
CREATE USER 'unstale'@'%' IDENTIFIED BY 'change-me';
GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO 'unstale'@'%';
GRANT SELECT, SHOW VIEW ON shop.* TO 'unstale'@'%';
-- Only where gtid_mode is not ON, and on MariaDB:
GRANT CREATE, INSERT, UPDATE ON shop.unstale_marker TO 'unstale'@'%';
