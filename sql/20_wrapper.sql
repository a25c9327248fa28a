
CREATE FUNCTION shardwright.fdw_handler() RETURNS fdw_handler
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_fdw_handler';

CREATE FOREIGN DATA WRAPPER shardwright HANDLER shardwright.fdw_handler;
