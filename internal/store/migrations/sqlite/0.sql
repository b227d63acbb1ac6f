CREATE TABLE IF NOT EXISTS `unstale_migrations` (
  `version` integer,
  `applied_at` datetime,
  PRIMARY KEY (`version`)
);
