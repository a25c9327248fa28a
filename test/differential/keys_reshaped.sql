-- Keys stay enforced, and no more than that, through every change to their tables.
\i test/lib/place.sql
SET citus.shard_count = 3; -- @dist
CREATE TABLE team (id int PRIMARY KEY, region int NOT NULL);
CREATE TABLE member (id int PRIMARY KEY, team int REFERENCES team ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE badge (member int REFERENCES member);
INSERT INTO team SELECT g, g % 2 FROM generate_series(1, 20) g;
INSERT INTO member SELECT g, g FROM generate_series(1, 20) g;
INSERT INTO badge VALUES (20);

CREATE FUNCTION outcome(command text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE command;
    RAISE 'left %', (SELECT count(*) FROM member);
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END
$$;
CREATE VIEW outcomes AS SELECT outcome(command) FROM unnest(ARRAY[
    'INSERT INTO team VALUES (1, 0)', 'INSERT INTO member VALUES (1, 2)', 'INSERT INTO member VALUES (30, 30)',
    'INSERT INTO badge VALUES (30)', 'DELETE FROM team WHERE id = 20', 'DELETE FROM team WHERE id < 3']) command;

SELECT create_distributed_table('member', 'team'); -- @dist
TABLE outcomes;
SELECT create_distributed_table('team', 'region'); -- @dist
TABLE outcomes;
SELECT alter_distributed_table('team', distribution_column => 'id'); -- @dist
TABLE outcomes;
SELECT alter_distributed_table('member', shard_count => 5, cascade_to_colocated => false); -- @dist
TABLE outcomes;
ALTER TABLE member ALTER id TYPE bigint;
ALTER TABLE team ALTER id TYPE numeric;
TABLE outcomes;
ALTER TABLE member ALTER id TYPE int USING id + 1;
REINDEX TABLE member;
CREATE UNIQUE INDEX CONCURRENTLY twice ON member ((id * 2));
DROP INDEX CONCURRENTLY twice;
TABLE outcomes;
SELECT undistribute_table('member'); -- @dist
TABLE outcomes;
SELECT create_reference_table('member'); -- @dist
TABLE outcomes;
SELECT undistribute_table('team'); -- @dist
SELECT undistribute_table('member'); -- @dist
TABLE outcomes;
SELECT count(*) FROM pg_trigger WHERE tgrelid IN ('team'::regclass, 'member'::regclass, 'badge'::regclass);
SELECT count(*) FROM pg_class WHERE relname ~ '^unique[0-9]';

-- A distributed table that the user has partitioned, at either end.
CREATE TABLE visit (
    team int REFERENCES team ON DELETE CASCADE, day int, id int, PRIMARY KEY (day, id)) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF visit FOR VALUES FROM (0) TO (10);
CALL place('team', 'region');
CALL place('visit', 'team');
CREATE TABLE late PARTITION OF visit FOR VALUES FROM (10) TO (20);
CREATE TABLE remark (day int, id int, FOREIGN KEY (day, id) REFERENCES visit ON DELETE SET NULL);
INSERT INTO visit VALUES (1, 1, 1), (2, 11, 1), (3, 11, 2);
INSERT INTO visit VALUES (30, 1, 2);
INSERT INTO visit VALUES (4, 11, 1);
INSERT INTO late VALUES (30, 12, 1);
INSERT INTO visit VALUES (4, 11, 1), (4, 2, 1) ON CONFLICT DO NOTHING;
INSERT INTO visit VALUES (5, 11, 1) ON CONFLICT (day, id) DO UPDATE SET team = excluded.team;
INSERT INTO remark VALUES (1, 1), (11, 2);
INSERT INTO remark VALUES (1, 2);
DELETE FROM team WHERE id = 3;
UPDATE visit SET day = 12 WHERE team = 4;
INSERT INTO visit VALUES (6, 2, 1);
INSERT INTO visit VALUES (6, 12, 1);
SELECT * FROM visit ORDER BY 1;
SELECT * FROM remark ORDER BY 1;
TRUNCATE team CASCADE;
INSERT INTO team VALUES (1, 1);
INSERT INTO visit VALUES (1, 1, 1);
SELECT undistribute_table('visit'); -- @dist
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'visit'::regclass AND tgname ~ 'relay';
