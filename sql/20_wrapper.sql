
CREATE FUNCTION shardwright.fdw_handler() RETURNS fdw_handler
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_fdw_handler';

CREATE FUNCTION shardwright.fdw_validator(text[], oid) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'sw_fdw_validator';

CREATE FOREIGN DATA WRAPPER shardwright
    HANDLER shardwright.fdw_handler VALIDATOR shardwright.fdw_validator;
