-- A taxi service. Trips lie with their riders, and apart from their drivers and payments.
-- shard: riders rider_id
-- shard: trips rider_id
-- shard: drivers driver_id
-- shard: payments trip_id
-- shard: earnings driver_id
-- reference: cities

CREATE TABLE cities (city_id int, name text NOT NULL, country text NOT NULL);

CREATE TABLE riders (rider_id int, name text NOT NULL, plan text NOT NULL, joined_on date NOT NULL);

CREATE TABLE drivers (driver_id int, name text NOT NULL, vehicle text NOT NULL, licensed_on date NOT NULL);

CREATE TABLE trips (
	rider_id int,
	trip_id bigint,
	driver_id int NOT NULL,
	city_id int NOT NULL,
	started_at timestamptz NOT NULL,
	class text NOT NULL,
	metres int NOT NULL,
	fare numeric(10, 2) NOT NULL,
	tip numeric(10, 2) NOT NULL,
	rating smallint,
	destination text NOT NULL
);

CREATE TABLE payments (trip_id bigint, method text NOT NULL, amount numeric(10, 2) NOT NULL);

CREATE TABLE offers (
	name text NOT NULL,
	city_id int NOT NULL,
	opens_at timestamptz NOT NULL,
	closes_at timestamptz NOT NULL,
	discount numeric(3, 2) NOT NULL
);

CREATE TABLE earnings (
	driver_id int,
	trip_id bigint,
	started_at timestamptz,
	fare numeric(10, 2),
	tip numeric(10, 2)
);
